"""The builds of FAISS that are not installed here, played by the one that is."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest import mock

import faiss
import numpy as np
import pytest

from rsic_batch.retrieval import library, shards
from rsic_batch.retrieval.compressed import CompressedShard, compress
from rsic_batch.retrieval.shards import ShardedIndex

VECTORS = np.random.default_rng(0).integers(-1, 2, (5000, 3)).astype(np.float16)  # Full of ties.


@pytest.fixture
def faiss_gpu():
    def to_gpu(resources, device, index):
        def search(queries, k):
            assert k <= 2048, "GPU index only supports min/max-K selection up to 2048"
            return index.search(queries, k)

        return SimpleNamespace(search=search)

    parts = {
        "get_num_gpus": lambda: 1,
        "StandardGpuResources": mock.Mock(),
        "index_cpu_to_gpu": mock.Mock(side_effect=to_gpu),
    }
    shards._gpu_resources.cache_clear()
    with mock.patch.multiple(faiss, create=True, **parts):
        yield
    shards._gpu_resources.cache_clear()


@pytest.mark.parametrize("k", [1, 2040, 2048, 2049, 3000, 6000])
def test_a_gpu_gives_the_rows_of_a_flat_search_for_any_k(faiss_gpu, k):
    queries = np.float32([[1, 0, 0], [0, 0, 0], [1, -1, 1]])
    expected = np.argsort(-(queries @ VECTORS.T), axis=1, kind="stable")[:, :k]
    np.testing.assert_array_equal(ShardedIndex.of(VECTORS).search(queries, k).ids, expected)
    assert faiss.index_cpu_to_gpu.called


def test_shards_share_one_small_scratch_space(faiss_gpu):
    ShardedIndex.of(VECTORS, 8).search_among(VECTORS[:2], 5, np.arange(5000) % 2 == 0)
    assert faiss.index_cpu_to_gpu.call_count == 16
    faiss.StandardGpuResources.assert_called_once()
    (size,) = faiss.StandardGpuResources().setTempMemory.call_args.args
    assert size <= 256 << 20


def test_on_macos_torchs_openmp_loads_first_and_faiss_starts_no_thread(faiss_gpu, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libomp.dylib").touch()
    (tmp_path / "shard").write_bytes(compress(VECTORS))
    torch = SimpleNamespace(origin=tmp_path / "__init__.py")

    def threads_after_searching(index):
        faiss.omp_set_num_threads(4)
        index.search(VECTORS[:1], 1) if hasattr(index, "search") else index.nearest(VECTORS[0], 1)
        return faiss.omp_get_max_threads()

    library._admit_second_openmp.cache_clear()
    with (
        mock.patch.object(sys, "platform", "darwin"),
        mock.patch.object(library, "find_spec", return_value=torch),
        mock.patch.object(library.ctypes, "CDLL") as load,
        mock.patch.dict(os.environ),
        ThreadPoolExecutor(1) as thread,
    ):
        for make in (lambda: ShardedIndex.of(VECTORS), lambda: CompressedShard(tmp_path / "shard")):
            assert (
                thread.submit(threads_after_searching, thread.submit(make).result()).result() == 1
            )
        assert os.environ["KMP_DUPLICATE_LIB_OK"] == "TRUE"
    load.assert_called_once_with(str(tmp_path / "lib/libomp.dylib"), library.ctypes.RTLD_GLOBAL)
    assert not faiss.index_cpu_to_gpu.called
