import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rsic_batch import InputError
from rsic_batch.cluster.layout import Layout, choose_layout
from rsic_batch.cluster.runtime import GPUS_ON_DEMAND


@pytest.mark.parametrize(
    ("nodes", "layout"),
    [
        ([{"CPU": 1}], Layout(False, captioners=1, threads=1, tilers=1)),
        ([{"CPU": 2}], Layout(False, captioners=1, threads=2, tilers=1)),
        ([{}, {"CPU": 16}, {"CPU": 8}], Layout(False, captioners=6, threads=4, tilers=6)),
        ([{"CPU": 16}, {"CPU": 8, "GPU": 2}], Layout(True, captioners=2, threads=1, tilers=8)),
        ([{"CPU": 2, "GPU": 0.61}], Layout(True, captioners=1, threads=1, tilers=2)),
        ([{GPUS_ON_DEMAND: 1}], Layout(True, captioners=1, threads=1, tilers=1)),
    ],
)
def test_pools_are_sized_from_the_cluster(nodes, layout):
    assert choose_layout(nodes) == layout


@pytest.mark.parametrize("nodes", [[{}], [{"CPU": 0.5}, {"CPU": 0.5}], [{"GPU": 1}]])
def test_a_cluster_that_could_never_run_the_job_is_refused(nodes):
    with pytest.raises(InputError, match="wait for ever"):
        choose_layout(nodes)


node = st.fixed_dictionaries({"CPU": st.integers(1, 96), "GPU": st.sampled_from([0, 0, 0, 1, 8])})


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(node, min_size=1, max_size=6))
def test_the_pools_fit_and_never_compete(nodes):
    layout = choose_layout(nodes)
    for key, name in (("num_cpus", "CPU"), ("num_gpus", "GPU")):
        tiler, captioner = layout.tiler_resources.get(key), layout.captioner_resources.get(key)
        assert not (tiler and captioner)
        for actors, each in ((layout.tilers, tiler), (layout.captioners, captioner)):
            assert not each or 1 <= actors <= sum(node[name] // each for node in nodes)
    assert layout.threads <= min(node["CPU"] for node in nodes)


@pytest.mark.parametrize(("memory", "captioners", "threads"), [(8e9, 2, 1), (4e9, 1, 2)])
def test_two_cores_get_two_captioners_only_if_both_fit_in_memory(memory, captioners, threads):
    layout = choose_layout([{"CPU": 2, "memory": memory}])
    assert (layout.captioners, layout.threads) == (captioners, threads)
