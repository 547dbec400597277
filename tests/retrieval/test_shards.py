import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from rsic_batch.retrieval.shards import ShardedIndex


@settings(max_examples=60)
@given(st.integers(0, 1000), st.integers(1, 300), st.integers(1, 9), st.integers(1, 30))
def test_sharded_search_equals_flat_search_ties_included(seed, count, shards, k):
    rng = np.random.default_rng(seed)
    # Small whole numbers multiply exactly, and tie all the time.
    vectors, queries = (rng.integers(-1, 2, (n, 3)).astype(np.float32) for n in (count, 25))
    found = ShardedIndex.of(vectors, shards).search(queries, k)
    scores = queries @ vectors.T
    expected = np.argsort(-scores, axis=1, kind="stable")[:, :k]
    np.testing.assert_array_equal(found.ids, expected)
    np.testing.assert_array_equal(found.similarities, np.take_along_axis(scores, expected, 1))

    allowed = (rng.random(count) < 0.3) | (np.arange(count) == count // 2)
    among = ShardedIndex.of(vectors, shards).search_among(queries, k, allowed)
    ranked = np.argsort(-scores, axis=1, kind="stable")
    np.testing.assert_array_equal(among.ids, [row[allowed[row]][:k] for row in ranked])
