import json
import shutil

import geopandas as gpd
import numpy as np
import pyarrow.parquet as pq
import pyogrio
import pytest
import rasterio
import shapely

import rsic_batch
from benchmarks.cheap_stage import CheapEngine, write_cheap_model, write_scene
from rsic_batch.datasets.example import load_image
from rsic_batch.datasets.read import read_dataset, survey
from rsic_batch.errors import InputError
from rsic_batch.layer.manifest import Manifest, ModelRecord, SceneRecord, Settings
from rsic_batch.storage import locate
from tests.pipeline.rig import engine_replaced

SIDE, TILE = 320, 16
PIXELS = np.random.default_rng(0).integers(30, 220, size=(3, SIDE, SIDE), dtype=np.uint8)


@pytest.fixture
def scene(tmp_path):
    transform = rasterio.Affine(0.5, 0, 500_000, 0, -0.5, 4_000_000)
    profile = {"width": SIDE, "height": SIDE, "count": 3, "dtype": "uint8", "crs": "EPSG:32611"}
    with rasterio.open(tmp_path / "scene.tif", "w", transform=transform, **profile) as file:
        file.write(PIXELS)
    return tmp_path / "scene.tif"


def tiles_of(scene, stride=TILE):
    starts = range(0, SIDE - TILE + 1, stride)
    rows = [
        {
            "tile_id": f"t_{y}_{x}",
            "scene": str(scene),
            "col_off": x,
            "row_off": y,
            "width": TILE,
            "height": TILE,
            "caption": "a field",
            "scene_class": None,
            "geometry": shapely.box(x, -y - TILE, x + TILE, -y),
        }
        for y in starts
        for x in starts
    ]
    return gpd.GeoDataFrame(rows, crs="EPSG:32611")


@pytest.mark.parametrize("name", ["fixed.gpkg", "fixed.geojson", "fixed.parquet"])
def test_a_corrected_caption_comes_with_its_tiles_pixels(scene, name):
    tiles, file = tiles_of(scene).iloc[20:24].copy(), scene.with_name(name)
    tiles["caption"] = ["a field", None, "", "a solar farm"]
    tiles.to_parquet(file) if name.endswith("parquet") else tiles.to_file(file)
    _, example = read_dataset(file)
    assert (example.captions, example.scene_class) == (("a solar farm",), None)
    assert (load_image(example, TILE) == PIXELS[:, 16:32, 48:64].transpose(1, 2, 0)).all()


def test_a_row_has_its_tags_and_its_width_on_the_ground(scene):
    tiles_of(scene).iloc[:1].assign(tags="Solar; track").to_parquet(scene.with_name("a.parquet"))
    (example,) = read_dataset(scene.with_name("a.parquet"))
    assert example.labels.tags == ("solar", "track")
    assert example.labels.width_m == pytest.approx(TILE / 2, rel=0.01)


def test_pixels_are_cut_with_the_layers_bands(scene, tmp_path):
    tiles, settings = tiles_of(scene).iloc[:1], Settings(bands=(3, 2, 1))
    layer, package = tmp_path / "layer", tmp_path / "layer.gpkg"
    model, record = (
        ModelRecord(name="m", fingerprint="f"),
        SceneRecord(id="t", source="", units={0: 1}),
    )
    Manifest(model=model, settings=settings, scenes=[record]).write(locate(layer))
    tiles.to_parquet(layer / "part-t-00000.parquet")
    notes = {"RSIC_SETTINGS": settings.model_dump_json()}
    pyogrio.write_dataframe(tiles, package, layer_metadata=notes)
    for dataset in (layer, package):
        (example,) = read_dataset(dataset)
        assert (load_image(example, TILE) == PIXELS[::-1, :16, :16].transpose(1, 2, 0)).all()


def test_a_real_layer_and_its_exports_are_the_same_dataset(scene, tiny_model, tmp_path):
    layer = tmp_path / "layer"
    rsic_batch.caption(scene, layer, model=tiny_model, bands=(3, 2, 1), decoder="retrieval")
    rsic_batch.export(layer, tmp_path / "tiles.gpkg")
    folder, package = (
        {(each.cut, each.captions, each.split) for each in read_dataset(dataset)}
        for dataset in (layer, tmp_path / "tiles.gpkg")
    )
    assert folder == package
    assert [cut.bands for cut, _, _ in package] == [(3, 2, 1)] * 25
    assert rsic_batch.check(tmp_path / "tiles.gpkg").problems == []


@pytest.mark.parametrize("name", ["fixed.gpkg", "fixed.geojson", "fixed.parquet"])
@pytest.mark.parametrize("keeps_layer", [True, False])
def test_a_corrected_export_finds_its_bands_and_moved_scene(tmp_path, name, keeps_layer):
    project, model = tmp_path / "project", write_cheap_model(tmp_path / "model", TILE)
    write_scene(project / "2020/a.tif", PIXELS[:, :16, :32], crs=None)
    write_scene(project / "a.tif", PIXELS[:, 16:32, :32], east=600_000)
    with engine_replaced(CheapEngine):
        options = {"model": model, "bands": (3, 2, 1), "crs": 32633}
        rsic_batch.caption(project / "2020", project / "layer", **options)
    rsic_batch.export(project / "layer", exported := tmp_path / name)
    tiles = gpd.read_parquet(exported) if "parquet" in name else gpd.read_file(exported, layer=0)
    tiles.attrs = {}  # Most tools keep the columns alone.
    tiles.to_parquet(project / name) if "parquet" in name else tiles.to_file(project / name)
    if not keeps_layer:
        shutil.rmtree(project / "layer")
    moved = project.rename(tmp_path / "moved")
    for dataset in (moved / name, moved / "layer")[: 1 + keeps_layer]:
        first = min(read_dataset(dataset, hold_out=False), key=lambda each: each.cut.window)
        assert (load_image(first, TILE) == PIXELS[::-1, :16, :16].transpose(1, 2, 0)).all()
    if keeps_layer:
        write_scene(moved / "2020/a.tif", PIXELS[:, 32:48, :32], crs=None)
        with pytest.raises(InputError, match="since it was captioned"):
            read_dataset(moved / name)


@pytest.mark.parametrize("name", ["old.geojson", "old.parquet"])
def test_an_export_with_no_bands_column_has_its_layers(scene, name):
    notes = {"RSIC_SETTINGS": Settings(bands=(3, 2, 1)).model_dump_json()}
    tiles, file = tiles_of(scene).iloc[:1].to_crs(4326), scene.with_name(name)
    if name.endswith("geojson"):
        file.write_text(json.dumps(tiles.to_geo_dict() | notes))
    else:
        tiles.to_parquet(file)
        table = pq.read_table(file)
        pq.write_table(table.replace_schema_metadata(table.schema.metadata | notes), file)
    assert read_dataset(file)[0].cut.bands == (3, 2, 1)


@pytest.mark.parametrize("stride", [TILE, TILE // 2])
def test_whole_places_are_held_out_and_share_no_ground(scene, stride):
    tiles = tiles_of(scene, stride).set_index("tile_id", drop=False)
    tiles.to_parquet(scene.with_name("tiles.parquet"), index=False)
    dataset = survey(scene.with_name("tiles.parquet"))
    ground = {
        split: tiles.loc[
            [each.id.split("/")[1] for each in dataset.examples if each.split == split]
        ].union_all()
        for split in ("train", "val", "test")
    }
    for split in ("val", "test"):
        assert 0.03 < ground[split].area / SIDE**2 < 0.15
        assert len(shapely.get_parts(ground[split])) <= 4
        assert ground[split].intersection(ground["train"]).area == 0
    assert len(dataset.examples) + len(dataset.problems) == len(tiles)
    assert bool(dataset.problems) == (stride < TILE)


def test_a_map_that_does_not_say_where_its_pixels_are_is_refused(scene):
    tiles, file = tiles_of(scene).iloc[:2].copy(), scene.with_name("fixed.gpkg")
    tiles.drop(columns="scene").to_file(file)
    with pytest.raises(InputError, match="lacks the columns scene"):
        read_dataset(file)
    tiles["col_off"] = [0, None]
    tiles.to_file(file)
    with pytest.raises(InputError, match="row 2: it is no tile"):
        read_dataset(file)
    file.write_text("not a database")
    with pytest.raises(InputError, match="cannot be read as a map"):
        read_dataset(file)
