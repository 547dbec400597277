"""The manual's `rsic` commands and Python examples run, page by page, with the starter."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import rasterio
from PIL import Image

import rsic_batch
from rsic_batch.cli.app import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def commands_in(block):
    lines = (
        shlex.split(line.replace(".venv/bin/", ""), comments=True) for line in block.splitlines()
    )
    return [words[1:] for words in lines if words[:1] == ["rsic"] and words[1] != "view"]


def has_examples(page):
    blocks = EXAMPLE.findall(page.read_text())
    return any(kind == "python" or commands_in(block) for kind, block in blocks)


@pytest.fixture(scope="module")
def desk(tmp_path_factory, demo, tiny_dataset):
    """The files that the examples name."""
    folder = tmp_path_factory.mktemp("desk")
    (folder / "scenes").mkdir()
    shutil.copy(demo / "drawn-scene.tif", folder / "scenes")
    shutil.copy(demo / "drawn-scene.tif", folder / "my-scene.tif")
    shutil.copytree(tiny_dataset, folder / "DATASET")
    with rasterio.open(demo / "drawn-scene.tif") as scene:
        Image.fromarray(scene.read()[:, :224, :224].transpose(1, 2, 0)).save(folder / "chip.jpg")
    for name in ("layer", "out"):
        rsic_batch.caption(folder / "scenes", folder / name)
    return folder


@pytest.mark.parametrize("page", [p for p in PAGES if has_examples(p)], ids=lambda p: p.name)
def test_examples_run(page, desk, monkeypatch):
    monkeypatch.chdir(desk)
    for kind, block in EXAMPLE.findall(page.read_text()):
        if kind == "python":
            exec(block, {})
            continue
        for arguments in commands_in(block):
            with pytest.raises(SystemExit) as done:
                main(arguments)
            assert done.value.code == 0, arguments


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
