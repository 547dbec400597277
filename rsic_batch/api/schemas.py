"""Generate `schemas/` from the code: `python -m rsic_batch.api.schemas FOLDER`."""

import json
import sys
from pathlib import Path

from rsic_batch.inference.info import ModelInfo
from rsic_batch.layer.manifest import Manifest
from rsic_batch.layer.schema import SCHEMA
from rsic_batch.training.recipe import Recipe


def schemas() -> dict[str, str]:
    """Each file's name and text."""
    columns = [
        {
            "name": column.name,
            "type": str(column.type),
            "nullable": column.nullable,
            "description": column.metadata[b"description"].decode(),
        }
        for column in SCHEMA
    ]
    documents = {
        "layer.columns.json": columns,
        "manifest.schema.json": Manifest.model_json_schema(),
        "model.schema.json": ModelInfo.model_json_schema(),
        "recipe.schema.json": Recipe.model_json_schema(),
    }
    return {name: json.dumps(document, indent=2) + "\n" for name, document in documents.items()}


if __name__ == "__main__":
    for name, text in schemas().items():
        (Path(sys.argv[1]) / name).write_text(text, encoding="utf-8")
