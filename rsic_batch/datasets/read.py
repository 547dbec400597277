"""From a dataset's location to its examples."""

import json
from pathlib import Path

from rsic_batch.datasets.example import Example


def read_dataset(location: str | Path) -> list[Example]:
    """Every example of a dataset, in the order that it lists them."""
    folder = Path(location).resolve()
    (listing,) = folder.glob("*.json")
    images = {path.name: str(path) for path in folder.glob("*/*")}
    classes = {
        name: path.stem for path in folder.glob("*/*.txt") for name in path.read_text().split()
    }
    return [
        Example(
            id=f"{folder.name}/{entry['filename']}",
            captions=tuple(" ".join(each["raw"].split()) for each in entry["sentences"]),
            scene_class=entry.get("class") or classes.get(entry["filename"]),
            split=entry["split"],
            image=images[entry["filename"]],
        )
        for entry in json.loads(listing.read_bytes())["images"]
    ]
