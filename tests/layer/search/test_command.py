import json
import subprocess
import sys

import geopandas
import pytest

from tests.layer.search.layers import add_part, rsic, squares


def test_json_is_a_list_of_rows_best_first(layer, capsys):
    assert rsic("search", layer, "boats", "--bbox", "-1,49,10.5,51", "-k", 3, "--json") == 0
    rows = json.loads(capsys.readouterr().out)
    tiles = geopandas.read_parquet(layer).query("scene_class == 'harbor'").cx[:10.5, :]
    assert [row["tile_id"] for row in rows] == tiles.nlargest(3, "confidence").tile_id.tolist()
    assert set(tiles.columns) | {"score"} <= set(rows[0])


def test_no_hits_is_an_empty_list_and_a_reason(layer, capsys):
    assert rsic("search", layer, "giraffe", "--json") == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out) == []
    assert 'no words for "giraffe"' in printed.err


def test_the_table_shows_captions_as_text(layer, capsys):
    add_part(layer, "c", squares(1, west=20), caption=["[bold]a[/] \x1b[2Jdam"])
    assert rsic("search", layer, "--bbox", "19,49,21,51") == 0
    printed = capsys.readouterr().out
    assert "[bold]a[/]" in printed and "c_0" in printed and "\x1b" not in printed


def test_hits_and_layers_become_files(layer, tmp_path):
    assert rsic("search", layer, "boats", "--all", "-o", tmp_path / "hits.gpkg") == 0
    hits = geopandas.read_file(tmp_path / "hits.gpkg", layer="tiles")
    assert len(hits) == 40 and hits.confidence.is_monotonic_decreasing and "score" in hits
    assert rsic("export", layer, tmp_path / "all.parquet", "--to-crs", "EPSG:3857") == 0
    assert len(geopandas.read_parquet(tmp_path / "all.parquet")) == 280


@pytest.mark.parametrize("arguments", [["search", "boats"], ["export", "x.csv"], ["view"]])
def test_a_folder_that_is_no_layer_is_refused_and_left_alone(tmp_path, capsys, arguments):
    assert rsic(arguments[0], tmp_path, *arguments[1:]) == 2
    assert "not a caption layer" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_search_loads_nothing_heavy(layer):
    script = (
        "import atexit, sys; from rsic_batch.cli.app import main\n"
        "atexit.register(lambda: print(*sys.modules)); main(sys.argv[1:])"
    )
    command = [sys.executable, "-c", script, "search", layer, "boats"]
    loaded = set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    assert "onnxruntime" in loaded
    assert not loaded & {"torch", "transformers", "ray", "faiss", "geopandas", "rasterio"}
