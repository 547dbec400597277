import math
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from rsic_batch.training.encoder_task import supcon_loss


def test_two_ranks_give_the_gradients_of_one(tiny_dataset, tiny_recipe, tmp_path):
    from tests.training.gradients import gradients

    command = [
        sys.executable,
        "-m",
        "tests.training.gradients",
        tiny_dataset,
        tiny_recipe,
        tmp_path,
    ]
    ranks = [subprocess.Popen([*command, rank], cwd=Path(__file__).parents[2]) for rank in "01"]
    alone = gradients(tiny_dataset, tiny_recipe, tmp_path / "alone")
    assert [rank.wait(300) for rank in ranks] == [0, 0]
    assert all(gradient.abs().max() > 1e-3 for gradient in alone)
    assert_close(torch.load(tmp_path / "gradients.pt"), alone, atol=2e-5, rtol=1e-3)


def test_supcon_follows_its_formula():
    points = torch.tensor([[1.0, 0], [0.6, 0.8], [0, 1]])
    first = -math.log(math.exp(6) / (math.exp(6) + math.exp(0)))
    second = -math.log(math.exp(6) / (math.exp(6) + math.exp(8)))
    assert supcon_loss(points, torch.tensor([0, 0, 1])) == pytest.approx((first + second) / 2)
