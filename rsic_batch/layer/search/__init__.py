"""Find a layer's tiles by words, by example and by place."""

from rsic_batch.layer.search.filters import Filters
from rsic_batch.layer.search.hits import Hits
from rsic_batch.layer.search.index import SearchIndex
from rsic_batch.layer.search.ranking import Scores

__all__ = ["Filters", "Hits", "Scores", "SearchIndex"]
