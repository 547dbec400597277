"""What is refused, with no Ray running."""

import socket
from unittest import mock

import pytest

from benchmarks.cheap_stage import CheapEngine, write_cheap_model
from rsic_batch import InputError, RsicError
from rsic_batch.cluster import actors, runtime
from rsic_batch.errors import StopRun
from rsic_batch.inference.folder import open_model
from rsic_batch.layer.manifest import MANIFEST, Settings
from rsic_batch.pipeline.runner import Run
from rsic_batch.storage import locate


@pytest.fixture
def answer(tmp_path):
    """A captioner's answer to a row, when it holds `gpus` and its engine is on the CPU."""
    files = {
        file.name: file.read_bytes() for file in write_cheap_model(tmp_path / "m", 16).iterdir()
    }
    run = Run(locate(tmp_path), open_model(tmp_path / "m"), Settings(), load_engine=CheapEngine)

    def answer(row=(), gpus=()):
        ray = mock.Mock(get=lambda _: files, get_gpu_ids=lambda: gpus)
        with mock.patch.object(actors, "ray", ray), mock.patch.object(runtime, "ray", ray):
            return actors.CaptionerActor(None, run, None, None, 1)(actors.to_row(row))

    return answer


def test_a_late_node_that_cannot_see_the_layer_writes_nothing_and_says_so(answer, tmp_path):
    with pytest.raises(InputError, match="cannot see"):
        actors.from_row(answer())
    assert [file.name for file in tmp_path.iterdir()] == ["m"]


def test_a_captioner_that_holds_a_gpu_will_not_use_the_cpu(answer, tmp_path, monkeypatch):
    (tmp_path / MANIFEST).touch()
    monkeypatch.setattr(actors, "gpu_fault", lambda: "The NVIDIA driver is too old")
    with pytest.raises(StopRun, match="cannot be used: The NVIDIA driver is too old"):
        actors.from_row(answer(gpus=[0]))


def test_a_tilers_reason_to_stop_is_passed_on(answer, tmp_path):
    (tmp_path / MANIFEST).touch()
    row = answer(StopRun("The key has expired."))
    with pytest.raises(StopRun, match="expired"):
        actors.from_row(row)


def test_an_address_where_nothing_listens_is_refused_without_rays_long_wait():
    with socket.socket() as closed, mock.patch("ray.init") as init:
        closed.bind(("127.0.0.1", 0))
        cases = {f"127.0.0.1:{closed.getsockname()[1]}": "refused", "head": "not HOST:PORT"}
        for address, cause in cases.items():
            with pytest.raises(InputError, match=cause), runtime.connect(address):
                pass
    assert not init.called


def test_a_wait_has_an_end():
    with (
        mock.patch("ray.get", side_effect=runtime.ray.exceptions.GetTimeoutError) as get,
        pytest.raises(RsicError, match="For 30 minutes, Ray had no node that could help"),
    ):
        runtime.wait_for([], "help")
    assert get.call_args.kwargs == {"timeout": 1800}
