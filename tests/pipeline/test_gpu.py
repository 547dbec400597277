"""What a run does about its device. Only the last test needs a GPU."""

import subprocess
import sys
from unittest import mock

import pytest

from benchmarks.cheap_stage import CheapEngine
from rsic_batch.errors import StopRun
from rsic_batch.layer.status import status
from rsic_batch.pipeline import gpu, runner, stages
from tests.pipeline.rig import GPU, ROOT, RiggedLoader, assert_each_tile_once, scene


@pytest.fixture
def arguments(tmp_path):
    return scene(tmp_path / "a.tif", 32, 32), "-o", tmp_path / "layer"


def test_the_devices_are_reported(caption, arguments, tmp_path):
    assert caption(*arguments, "--json").json["devices"] == {"CPU": 1024}
    result = caption(*arguments, "--overwrite", loader=RiggedLoader(gpu=tmp_path))
    assert f" s, on {GPU}." in result.out


def test_a_lost_gpu_stops_the_run_and_fails_no_unit(caption, arguments, tmp_path):
    (tmp_path / "break").touch()
    result = caption(*arguments, loader=RiggedLoader(gpu=tmp_path))
    assert result.status == 1
    assert "illegal memory access" in result.err
    assert "resume" in result.err
    assert status(tmp_path / "layer").failed == 0
    assert caption(*arguments, loader=RiggedLoader(gpu=tmp_path)).status == 0
    assert_each_tile_once(tmp_path / "layer", 1024)


def test_an_error_that_the_gpu_survives_is_the_units_own(caption, arguments):
    def loader(*given):
        errors = [RuntimeError("too large")] * 2  # For the first batch, then for its first unit.

        def engine(*batch):
            if errors:
                raise errors.pop()
            return CheapEngine(*given)(*batch)

        return gpu.GpuEngine(engine, GPU, fault=lambda: None)

    result = caption(*arguments, "--json", loader=loader).json
    assert (result["failed"], result["devices"]) == (256, {GPU: 768})


def test_a_fault_of_every_read_stops_the_run_and_fails_no_unit(caption, arguments, tmp_path):
    with mock.patch.object(stages, "read_unit", side_effect=StopRun("The key has expired.")):
        result = caption(*arguments)
    assert result.status == 1
    assert "The key has expired." in result.err
    assert status(tmp_path / "layer").failed == 0


def test_a_gpu_that_is_found_but_cannot_compute_is_refused():
    error = RuntimeError("CUDA error: no kernel image is available\nFor debugging consider...")
    with (
        mock.patch("torch.cuda.is_available", return_value=True),
        mock.patch("torch.ones", side_effect=error),
        pytest.raises(StopRun, match="no kernel image is available\nTo caption on the CPU"),
    ):
        runner.load_engine(None, None, None, None)


def test_a_real_gpu_is_seen_to_be_lost_after_a_bad_index():
    if fault := gpu.gpu_fault():
        pytest.skip(fault)
    script = (
        "import torch; from rsic_batch.pipeline.gpu import GpuEngine\n"
        "one, far = torch.ones(1).cuda(), torch.tensor([9]).cuda()\n"
        "GpuEngine(lambda *_: one[far].item(), 'GPU')(None, None)"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=ROOT)
    assert "GpuLost: The GPU has stopped working" in run.stderr
