from contextlib import ExitStack
from unittest import mock

import pytest

from rsic_batch import InputError
from rsic_batch.layer import lock
from rsic_batch.storage import Location


@pytest.mark.parametrize("left", [None, b"a run that was killed"])
def test_of_two_runs_that_find_the_lease_free_the_slower_is_refused(left, folder_in, monkeypatch):
    layer = folder_in("plain")
    if left:
        (layer / lock.LOCK).publish(left)
    free = lock._last_beat(layer / lock.LOCK)
    monkeypatch.setattr(lock, "_wait_for_lapse", lambda file: free)
    monkeypatch.setattr(lock, "time", None)  # Nothing rests on a wait.
    with lock.hold_lock(layer):
        holder = (layer / lock.LOCK).read().split()[0]
        with pytest.raises(InputError, match="Another run"), lock.hold_lock(layer):
            pass
        assert (layer / lock.LOCK).read().startswith(holder)
    assert not (layer / lock.LOCK).exists()


@pytest.mark.parametrize("bucket", ["careless", "old"])
def test_where_conditions_are_ignored_or_refused_the_later_write_wins(bucket, folder_in):
    layer = folder_in(bucket)
    with mock.patch.object(lock, "time") as clock:
        with lock.hold_lock(layer) as check:
            check()
        clock.sleep.side_effect = lambda _: (layer / lock.LOCK).publish(b"a rival")
        with pytest.raises(InputError, match="Another run"), lock.hold_lock(layer):
            pass


def test_a_write_that_was_sent_twice_still_takes_the_lease(folder_in):
    once = Location.publish_over
    with ExitStack() as stack:
        with mock.patch.object(Location, "publish_over", lambda *a: once(*a) and once(*a)):
            stack.enter_context(lock.hold_lock(folder_in("plain")))
        assert (folder_in("plain") / lock.LOCK).is_file()
