"""Models of earlier formats: the one place where they are upgraded, and their fingerprints."""

import hashlib
import json
from typing import Any

from pydantic_core import to_json

Description = dict[str, Any]  # a `model.json`, as it is stored

# Format 1's fingerprint left out every value that equalled these, and users' layers hold it.
_FORMAT_1_DEFAULTS: Description = {
    "format_version": 1,
    "encoder": {"backbone": "efficientnet_b0.ra_in1k", "tile_size": 224, "embedding_size": 256},
    "captioner": {
        "neck": "pyramid",
        "members": ["grid", "butd", "wmsc", "amsc"],
        "region_size": 256,
        "attention": "dual",
        "attention_size": 64,
        "hidden_size": 320,
        "word_size": 192,
        "language_model": "google-t5/t5-small",
        "fusion": "cold",
        "dropout": 0.4,
        "max_tokens": 30,
        "prompt": "consensus",
        "max_prompt_tokens": 32,
    },
    "language_signature": "",
    "selection": {
        "beam_width": 5,
        "margin": 2.0,
        "lag": 1.5,
        "neighbours": 24,
        "shortlist": 2,
        "sharpness": 12.0,
        "caution": 0.0,
        "decoder_share": 0.1,
        "fluency": 0.0,
    },
    "calibration": {"confidence": [0.0, 1.0, 0.0, 0.0], "least_similarity": -1.0},
    "trained_from": "",
}


def upgraded(stored: Description) -> Description:
    """The description in the present format. One of an unknown format is left as it is."""
    if stored.get("format_version") == 1:
        return stored | {"format_version": 2}  # Format 2 only adds to it.
    return stored


def fingerprint_of(stored: Description) -> str:
    """It covers the weights and gallery too, through their checksums, and no default of today."""
    if stored.get("format_version") == 1:
        content = to_json(_less_defaults(stored, _FORMAT_1_DEFAULTS))
    else:
        content = json.dumps(stored, sort_keys=True).encode()
    return hashlib.sha256(content).hexdigest()[:16]


def _less_defaults(values: Description, defaults: Description) -> Description:
    return {
        key: _less_defaults(value, defaults.get(key, {})) if isinstance(value, dict) else value
        for key, value in values.items()
        # These two were required, so they stood even where nothing was left in them.
        if key not in defaults or value != defaults[key] or key in ("encoder", "captioner")
    }
