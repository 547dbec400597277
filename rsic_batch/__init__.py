"""Caption whole satellite and aerial scenes into a searchable GeoParquet layer."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Each verb is imported on first use, so that `rsic --help` and `search` never load torch or Ray.
_VERBS = {
    "caption": "api.caption",
    "status": "layer.status",
    "search": "api.search",
    "export": "layer.export",
    "view": "viewer.server",
    "train": "api.train",
    "evaluate": "evaluation.evaluate",
    "explain": "evaluation.explain",
    "check": "datasets.check",
    "add_to_gallery": "training.gallery_add",
    "demo": "api.demo",
    "InputError": "errors",
    "RsicError": "errors",
}
__all__ = list(_VERBS)


def __getattr__(name: str) -> Any:
    if name not in _VERBS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_VERBS[name]}"), name)


def __dir__() -> list[str]:
    return __all__
