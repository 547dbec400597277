"""Caption whole satellite and aerial scenes into a searchable GeoParquet layer."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from rsic_batch.api.caption import caption as caption
    from rsic_batch.api.demo import demo as demo
    from rsic_batch.api.search import search as search
    from rsic_batch.api.summarize import summarize as summarize
    from rsic_batch.api.train import train as train
    from rsic_batch.datasets.check import Report as Report
    from rsic_batch.datasets.check import check as check
    from rsic_batch.errors import InputError as InputError
    from rsic_batch.errors import RsicError as RsicError
    from rsic_batch.evaluation.evaluate import Evaluation as Evaluation
    from rsic_batch.evaluation.evaluate import evaluate as evaluate
    from rsic_batch.evaluation.explain import Explanation as Explanation
    from rsic_batch.evaluation.explain import explain as explain
    from rsic_batch.layer.export import export as export
    from rsic_batch.layer.failures import Failure as Failure
    from rsic_batch.layer.reader import Layer as Layer
    from rsic_batch.layer.reader import open_layer as open_layer
    from rsic_batch.layer.remove import Removal as Removal
    from rsic_batch.layer.remove import remove as remove
    from rsic_batch.layer.search import Filters as Filters
    from rsic_batch.layer.search import Hits as Hits
    from rsic_batch.layer.search import SearchIndex as SearchIndex
    from rsic_batch.layer.show import show as show
    from rsic_batch.layer.status import Status as Status
    from rsic_batch.layer.status import status as status
    from rsic_batch.training.gallery_add import add_to_gallery as add_to_gallery
    from rsic_batch.viewer.server import view as view
else:
    # Each name is imported on first use, so that `rsic --help` and `search` load no torch or Ray.
    _MODULES = {
        "api.caption": ["caption"],
        "api.demo": ["demo"],
        "api.search": ["search"],
        "api.summarize": ["summarize"],
        "api.train": ["train"],
        "datasets.check": ["Report", "check"],
        "errors": ["InputError", "RsicError"],
        "evaluation.evaluate": ["Evaluation", "evaluate"],
        "evaluation.explain": ["Explanation", "explain"],
        "layer.export": ["export"],
        "layer.failures": ["Failure"],
        "layer.reader": ["Layer", "open_layer"],
        "layer.remove": ["Removal", "remove"],
        "layer.search": ["Filters", "Hits", "SearchIndex"],
        "layer.show": ["show"],
        "layer.status": ["Status", "status"],
        "training.gallery_add": ["add_to_gallery"],
        "viewer.server": ["view"],
    }
    _HOMES = {name: module for module, names in _MODULES.items() for name in names}
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
