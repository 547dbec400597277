"""A layer that the last release wrote stays whole."""

import shutil
from pathlib import Path

import geopandas
import pytest

import rsic_batch
from rsic_batch.layer.reader import open_layer

RELEASED = Path(__file__).parent
STORED = geopandas.read_parquet(RELEASED / "layer").set_index("tile_id").sort_index()


@pytest.fixture
def layer(tmp_path, monkeypatch):
    """A copy beside its scenes, as after a move to another machine."""
    monkeypatch.setenv("RSIC_LANGUAGE_MODEL", str(RELEASED / "language"))
    for name in ("layer", "scenes"):
        shutil.copytree(RELEASED / name, tmp_path / name, copy_function=shutil.copyfile)
    return tmp_path / "layer"


def test_it_opens(layer):
    rows = open_layer(layer).read().set_index("tile_id").sort_index()
    assert rows[STORED.columns].equals(STORED)
    assert rows.tags.isna().all()
    found = rsic_batch.status(layer)
    assert (found.planned, found.captioned, found.has_faults) == (8, 8, False)


def test_it_is_searched(layer):
    water = STORED.index[STORED.scene_class == "water"]
    assert sorted(rsic_batch.search(layer, classes="water").tile_id) == list(water)
    assert water[1] in rsic_batch.search(layer, like=water[0], k=2).tile_id.tolist()


@pytest.mark.parametrize("name", ["all.gpkg", "all.geojson", "all.csv", "all.parquet"])
def test_it_is_exported(layer, name):
    file = layer.with_name(name)
    rsic_batch.export(layer, file)
    rows = geopandas.read_parquet(file) if name.endswith("parquet") else geopandas.read_file(file)
    assert dict(zip(rows.tile_id, rows.caption, strict=True)) == STORED.caption.to_dict()
