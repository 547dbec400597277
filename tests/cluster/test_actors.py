from unittest import mock

import pytest

from benchmarks.cheap_stage import CheapEngine, write_cheap_model
from rsic_batch import InputError
from rsic_batch.cluster import actors
from rsic_batch.inference.folder import open_model
from rsic_batch.layer.manifest import Settings
from rsic_batch.pipeline.runner import Run
from rsic_batch.storage import locate


def test_a_late_node_that_cannot_see_the_layer_writes_nothing_and_says_so(tmp_path):
    model = open_model(write_cheap_model(tmp_path / "model", 16))
    run = Run(locate(tmp_path / "layer"), model, Settings(), load_engine=CheapEngine)
    with mock.patch.object(actors, "ray"):
        answer = actors.CaptionerActor(None, run, None, None, 1)(actors.to_row([]))
    with pytest.raises(InputError, match="cannot see"):
        actors.from_row(answer)
    assert not (tmp_path / "layer").exists()
