"""Score tiles by their likeness to examples of what is wanted, and of what is not."""

from dataclasses import replace
from functools import partial

import numpy as np

from rsic_batch.layer.search.ranking import Floats, Ranking, Rows, Scores, joined
from rsic_batch.layer.search.similarity import SimilarityIndex

# In cosine similarity.
_ALIKE = 0.5
_MUCH_ALIKE = 0.7
_LOWEST_SCORE = 0.001


def rank_examples(
    among: Ranking, similarity: SimilarityIndex, like: Rows, unlike: Rows, only_alike: bool
) -> Ranking:
    """The hits of `among`, scored by likeness to `like`, less those nearer to one of `unlike`.

    `only_alike` also leaves out the tiles that resemble none of `like`.
    """
    liked, unliked = similarity.vectors(like), similarity.vectors(unlike)

    # What several examples have in common counts as much as the nearest of them.
    common = (
        [np.sum(liked, axis=0) / np.linalg.norm(np.sum(liked, axis=0))] if len(liked) > 1 else []
    )

    def likeness(examples: list[Floats], rows: Rows) -> Floats:
        cosines = [similarity.cosines(each, rows) for each in examples]
        return np.asarray(np.max([np.zeros(len(rows), np.float32), *cosines], axis=0))

    def score(rows: Rows) -> Scores:
        scores, uncertain = among.score(rows)
        hits = np.flatnonzero(scores)
        near, away = likeness(liked, rows[hits]), likeness(unliked, rows[hits])
        blend = (near + likeness(common, rows[hits])) / 2 if common else near
        near = np.maximum(near, blend)  # One more example never loses a hit.
        if liked:
            scores[hits] = np.clip(blend, _LOWEST_SCORE, 1)
        if only_alike:
            uncertain[hits] = near < _MUCH_ALIKE
            scores[hits[near < _ALIKE]] = 0
        scores[hits[away > np.maximum(near, _ALIKE if liked else _MUCH_ALIKE)]] = 0
        is_liked = np.isin(rows, like)
        scores[is_liked], uncertain[is_liked] = 1, False
        scores[np.isin(rows, unlike)] = 0
        return Scores(scores, uncertain)

    nearest = joined([lambda _: like, *(partial(similarity.nearest, v) for v in liked + common)])
    return replace(among, score=score, shortlist=nearest if only_alike else None)
