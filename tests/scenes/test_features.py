import geopandas
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from rsic_batch import InputError
from rsic_batch.scenes.features import read_aoi, read_features, to_lon_lat

HERE, THERE = shapely.box(10, 50, 10.1, 50.1), shapely.box(11, 50, 11.1, 50.1)


def frame(*shapes, crs=4326, **columns):
    return geopandas.GeoDataFrame(columns, geometry=list(shapes), crs=crs)


def same(one, other):
    return shapely.symmetric_difference(one, other).area < 1e-3 * other.area


@pytest.mark.parametrize(("name", "crs"), [("a.gpkg", 32632), ("a.gpkg", 4326), ("a.kml", 4326)])
def test_every_layer_of_a_file_is_read(tmp_path, name, crs):
    file = tmp_path / name
    if name.endswith("kml"):
        ring = "<Polygon><outerBoundaryIs><LinearRing><coordinates>{}</coordinates></LinearRing>"
        folder = f"<Folder><name>{{}}</name><Placemark>{ring}</outerBoundaryIs></Polygon>"
        folders = (
            folder.format(n, " ".join(f"{x},{y}" for x, y in shape.exterior.coords))
            for n, shape in enumerate([HERE, THERE])
        )
        body = "".join(f"{each}</Placemark></Folder>" for each in folders)
        file.write_text(f"<kml><Document>{body}</Document></kml>")
    else:
        frame(HERE).to_file(file, layer="one")
        frame(THERE).to_crs(crs).to_file(file, layer="two")
    assert same(read_aoi(file), HERE | THERE)


def test_shapes_in_memory_are_areas_and_are_left_as_they_were():
    projected = frame(HERE, None, THERE).to_crs(32632)
    before = projected.copy()
    for source in (projected, projected.geometry, [HERE, THERE], HERE | THERE):
        assert same(read_aoi(source), HERE | THERE)
    assert projected.equals(before)


@settings(max_examples=30)
@given(st.integers(-360, 330), st.integers(1, 30))
def test_any_count_of_longitude_gives_the_same_ground(west, width):
    area = read_aoi(shapely.box(west, 0, west + width, 1))
    assert area.area == pytest.approx(width)
    assert area.intersects(shapely.Point((west + width / 2 + 180) % 360 - 180, 0.5))
    assert -180 <= area.bounds[0] < area.bounds[2] <= 180


def test_a_projected_shape_is_cut_at_180():
    (shape,) = to_lon_lat(read_features(frame(shapely.box(8e5, 0, 9e5, 1e5), crs=32660)))
    assert len(shape.geoms) == 2
    assert shape.area == pytest.approx(0.81, rel=0.01)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: frame(HERE, crs=None), "no CRS"),
        (lambda: frame(HERE, crs='LOCAL_CS["site grid",UNIT["metre",1]]'), "site grid"),
        (lambda: frame(shapely.Polygon([(0, 0), (1, float("nan")), (1, 1)])), "NaN"),
        (lambda: frame(shapely.box(1e9, 1e9, 2e9, 2e9), crs=32632), "not defined"),
        (lambda: frame(None), "no geometry"),
        (lambda: shapely.box(5e5, 5e6, 6e5, 6e6), "should be in degrees"),
        (lambda: (10, 50, 11, 51), "tuple is no area"),
        (lambda: "absent.gpkg", "cannot be read"),
    ],
)
def test_what_is_nowhere_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        read_aoi(make())
