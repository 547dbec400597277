import heapq

from hypothesis import given
from hypothesis import strategies as st

from rsic_batch.cluster.pace import NODE_START_S, Pace, tapered
from rsic_batch.pipeline.plan import Work
from rsic_batch.pipeline.stages import batches
from rsic_batch.scenes import Unit


def wave_of(sizes, tiles=400):
    work = (Work(None, Unit(n, range(1), range(size), size)) for n, size in enumerate(sizes))
    return list(batches(work, tiles))


def sizes_of(wave):
    return [sum(item.work.unit.planned for item in batch) for batch in wave]


@given(st.lists(st.integers(1, 256), min_size=1, max_size=200), st.integers(2, 8))
def test_captioners_that_take_the_next_batch_end_within_about_a_unit(sizes, captioners):
    wave = wave_of(sizes)
    made = list(tapered(wave, 400, captioners))
    assert sum(made, []) == sum(wave, [])  # noqa: RUF017
    ends = [0] * captioners
    for size in sizes_of(made):
        heapq.heapreplace(ends, ends[0] + size)
    assert max(ends) - min(ends) < 100 + max(sizes)


def test_only_the_last_batches_shrink_and_not_for_a_lone_captioner():
    wave = wave_of([200] * 20)
    assert sizes_of(tapered(wave, 400, 2)) == [400] * 8 + [200] * 4
    assert list(tapered(wave, 400, 1)) == wave


def test_more_nodes_are_wanted_while_the_work_would_outlast_their_start():
    def wanted(tiles, times):
        pace, answers = Pace(tiles, iter(times).__next__), []
        for _ in times:
            pace.finished(100)
            answers.append(pace.outlasts_a_node_start())
        return answers

    # A tile a second, after a long start-up.
    assert wanted(NODE_START_S + 350, [900, 1000, 1100, 1200]) == [False, True, True, False]
    # New nodes have come, and the slow beginning is forgotten.
    answers = wanted(40_000, [0, 1000, *range(1001, 1102)])
    assert (answers[1], answers[-1]) == (True, False)
