"""The real page, in headless Chromium."""

import re
import shutil
from urllib.parse import urlsplit

import pytest
import shapely
from playwright.sync_api import expect

from rsic_batch.datasets.read import read_dataset
from rsic_batch.layer.colours import class_colour
from rsic_batch.layer.failures import Failure, write_failures
from rsic_batch.layer.parts import part_name
from rsic_batch.layer.reader import open_layer
from rsic_batch.models.lexicon import plain_tag
from rsic_batch.storage import locate
from tests.layer.search.layers import CAPTIONS, add_part, new_layer, squares
from tests.viewer.browsing import (
    download,
    downloaded_hits,
    expect_ground,
    go_to,
    listed,
    on_screen,
    search,
    served,
    tinted,
)
from tests.viewer.scenes import GREEN, WEST_COLOUR, add_scene, alike, change_records, write_scene

MARKUP = "<img src=x onerror=alert(1)> a <b>dam</b>"
BACKGROUND = (11, 16, 25)


def tiles_of(layer, name):
    tiles = open_layer(layer).read()
    return tiles[tiles.scene.str.endswith(f"/{name}.tif")].reset_index()


@pytest.fixture(scope="module")
def towns(tmp_path_factory):
    """Two scenes, 50 km apart. Pools are likelier along the first two rows of each."""
    folder = tmp_path_factory.mktemp("towns")
    layer = new_layer(folder / "layer", lexicon=[plain_tag(t) for t in ("pool", "road", "boats")])
    captions = [*list(CAPTIONS.values()) * 2, MARKUP, MARKUP]
    columns = {
        "caption": captions,
        "neighbour_caption": captions,
        "tags": ["pool;road"] * 8 + ["road"] * 8,
        "tag_probabilities": [f"{0.6 + n / 20:.2f};0.55" for n in range(8)] + ["0.9"] * 8,
    }
    add_scene(layer, write_scene(folder / "reno.tif"), **columns)
    add_scene(layer, write_scene(folder / "vegas.tif", east_m=50_000), **columns)
    return layer


@pytest.fixture(scope="module")
def address(towns):
    with served(towns) as address:
        yield address


@pytest.fixture
def vegas(page, address):
    """The page, after a click on that scene's mark."""
    page.goto(address)
    expect(page.locator(".mark")).to_have_text(["reno.tif", "vegas.tif"])
    page.get_by_role("button", name="vegas.tif").click()
    expect(page.locator(".mark")).to_have_count(0)
    return page


def test_the_address_holds_the_view_the_filter_the_hits_and_the_tile(vegas, towns):
    page, tiles = vegas, tiles_of(towns, "vegas")
    page.get_by_label("Only in the current view").check()
    search(page, "pool")
    expect(page.locator("#count")).to_have_text("8 tiles")
    hits = listed(page)
    assert set(hits) == set(tiles.tile_id[:8])
    page.locator(".hit .open").nth(2).click()
    expect(page.locator("#detail")).to_be_focused()
    place = on_screen(page, tiles.geometry[0])

    page.reload()
    expect(page.locator("#detail")).to_contain_text(hits[2])
    expect(page.get_by_label("Only in the current view")).to_be_checked()
    expect(page.get_by_role("searchbox")).to_have_value("pool")
    assert listed(page) == hits
    assert on_screen(page, tiles.geometry[0]) == pytest.approx(place, abs=2)

    search(page, "road")
    expect(page.locator("#count")).to_have_text("16 tiles")
    expect(page.locator("#detail")).to_be_hidden()
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("pool")
    expect(page.locator("#count")).to_have_text("8 tiles")
    expect(page.locator("#detail")).to_contain_text(hits[2])


def test_hits_and_downloads_follow_the_view(vegas, towns):
    page = vegas
    search(page, "road")
    page.get_by_label("Only in the current view").check()
    expect(page.locator("#count")).to_have_text("16 tiles")
    x, y = on_screen(page, shapely.union_all(tiles_of(towns, "vegas").geometry[[5, 9]]))
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(1099, y, steps=3)  # Half of the second column is left, and all of the first.
    page.wait_for_timeout(100)  # Or the map would glide on.
    page.mouse.up()
    expect(page.locator("#count")).to_have_text("8 tiles")
    go_to(page, "ren")
    expect(page.locator("#count")).to_have_text("16 tiles")
    assert set(listed(page)) == set(downloaded_hits(page).tile_id)
    assert set(listed(page)) == set(tiles_of(towns, "reno").tile_id)


@pytest.mark.parametrize("width", [1100, 375])
def test_each_hit_is_centred_in_the_clear_and_the_keyboard_reaches_its_card(page, address, width):
    page.set_viewport_size({"width": width, "height": 700})
    page.goto(f"{address}?tag=pool")
    hits = listed(page)
    page.locator(".hit .open").first.focus()
    for tile_id in hits[:3]:
        page.keyboard.press("Enter")
        expect(page.locator("#detail")).to_contain_text(tile_id)
        expect(page.locator("#detail")).to_be_focused()
        tile, ground, tools, card, zoom = (
            page.locator(each).bounding_box()
            for each in (".chosen", "#map", "#tools", "#detail", ".leaflet-control-zoom")
        )
        top, bottom = tools["y"] + tools["height"], min(card["y"], ground["height"])
        assert 30 < tile["height"] < bottom - top
        assert tile["y"] + tile["height"] / 2 == pytest.approx((top + bottom) / 2, abs=3)
        assert tile["x"] + tile["width"] / 2 == pytest.approx(width - ground["width"] / 2, abs=3)
        assert zoom["x"] + zoom["width"] < tools["x"]
        page.keyboard.press("Escape")
        page.keyboard.press("ArrowDown")
    for _ in range(3):  # Past this row's two marks, and so out of the list.
        page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="GeoPackage")).to_be_focused()


def test_a_tag_is_on_the_card_in_the_legend_and_a_heat_map(vegas, towns):
    page, tiles = vegas, tiles_of(towns, "vegas")
    page.get_by_label("Tags", exact=True).check()
    expect(page.locator(".entry")).to_have_text(["road32", "pool16"])
    page.locator(".entry").last.click()
    expect(page.locator("#count")).to_have_text("16 tiles")
    page.get_by_label("Heat map").check()
    expect(page.locator("#ramp")).to_have_text("Score 0.600.95")
    expect_ground(page, tiles.geometry[0], tinted(WEST_COLOUR, (59, 15, 112), 160))
    expect_ground(page, tiles.geometry[7], tinted((40, 90, 200), (252, 253, 191), 160))
    x, y = on_screen(page, tiles.geometry[1])
    page.mouse.click(x + 20, y + 20)
    expect(page.locator("#tags .chip")).to_have_text(["pool 65%", "road 55%"])
    expect(page.locator("#detail")).to_contain_text("example, 75% alike")


def test_look_alikes_name_their_example_and_marks_refine_a_search(page, tmp_path):
    add_part(new_layer(tmp_path), "a", squares(140))
    classes = open_layer(tmp_path).read().set_index("tile_id").scene_class
    with served(tmp_path) as address:
        page.goto(f"{address}?tile=a_1")
        page.get_by_role("button", name="More like this").click()
        expect(page.locator("#chips")).to_have_text(f"like “{CAPTIONS['harbor']}”")
        assert listed(page)[0] == "a_1"
        assert set(classes[listed(page)]) == {"harbor"}
        assert set(downloaded_hits(page).tile_id) == set(listed(page))

        search(page, "boats or planes")
        expect(page.locator("#count")).to_have_text("40 tiles")
        right = listed(page)[-1]
        page.get_by_role("button", name="Right").last.click()
        expect(page.locator(".hit").first).to_have_attribute("data-tile", right)
        assert set(classes[listed(page)[:10]]) == {classes[right]}
        wrong = listed(page)[-1]
        page.get_by_role("button", name="Wrong").last.click()
        expect(page.locator(".chip.unlike")).to_be_visible()
        assert wrong not in listed(page)
        page.locator(".chip.unlike").click()
        expect(page.locator("#count")).to_have_text("40 tiles")


def test_captions_and_queries_stay_text(page, address):
    page.goto(f"{address}?q=dam")
    page.locator(".hit .open").first.click()
    expect(page.locator("#detail h2")).to_have_text(MARKUP)
    expect(page.locator("#detail q")).to_have_text(MARKUP)
    expect(page.locator(".hit .caption").first).to_have_text(MARKUP)
    page.get_by_role("button", name="More like this").click()
    expect(page.locator("#chips")).to_contain_text(MARKUP)
    page.goto(f"{address}?class=<i>giraffe</i>")
    expect(page.locator("#note")).to_contain_text('no class "<i>giraffe</i>"')
    for fault, message in ("like=gone", "no tile gone"), ("tag=pool&bbox=1", "WEST,SOUTH"):
        page.goto(f"{address}?{fault}")
        expect(page.locator("#note")).to_contain_text(message)
        expect(page.locator("#note")).not_to_contain_text("--")


def test_corrections_outlive_the_viewer_and_teach(page, towns, tmp_path):
    version, tile = open_layer(towns).version, tiles_of(towns, "reno").iloc[3]
    with served(towns) as address:
        page.goto(f"{address}?tile={tile.tile_id}")
        page.get_by_role("button", name="Correct", exact=True).click()
        expect(page.get_by_label("Tags, with")).to_have_value("pool, road")
        page.get_by_label("Caption").fill("a quarry by a road")
        page.get_by_label("Class", exact=True).fill("quarry")
        page.get_by_label("Tags, with").fill("Quarry, road")
        page.keyboard.press("Enter")
        expect(page.locator("#detail h2")).to_have_text("a quarry by a road")
    with served(towns) as address:  # On another port, where a browser's own storage is empty.
        page.goto(f"{address}?tile={tile.tile_id}")
        expect(page.locator("#tags .chip")).to_have_text(["quarry", "road"])
        expect(page.locator("#detail")).to_contain_text(f"The model said {tile.caption}")
        file = download(page, "Download 1 correction")
        file.save_as(tmp_path / file.suggested_filename)
        page.get_by_role("button", name="Undo correction").click()
        expect(page.locator("#detail h2")).to_have_text(tile.caption)
        expect(page.locator("#corrections")).to_be_hidden()
    [example] = read_dataset(tmp_path / "corrections.geojson", hold_out=False)
    assert (list(example.captions), example.scene_class) == (["a quarry by a road"], "quarry")
    assert example.labels.tags == ("quarry", "road")
    assert example.cut.window == (tile.col_off, tile.row_off, 64, 64)
    assert open_layer(towns).version == version


def test_a_layer_that_is_being_written_says_so_and_grows(page, tmp_path):
    layer = new_layer(tmp_path / "layer")
    _, late, failed = (
        add_scene(layer, write_scene(tmp_path / f"{name}.tif", east_m=130 * n), **alike("harbor"))
        for n, name in enumerate("abc")
    )
    grounds = [tiles_of(layer, name).geometry[4] for name in "bc"]
    for scene in late, failed:
        shutil.move(layer / f"{part_name(scene.id, 0)}.parquet", tmp_path)
    write_failures(locate(layer), [Failure(scene="c", cause="", part=part_name(failed.id, 0))])
    with served(layer) as address:
        page.goto(address)
        expect(page.locator("#summary")).to_contain_text("16 of 48 tiles")
        expect(page.locator("#gaps span")).to_have_text(["16 pending", "16 failed"])
        for ground, hatch in zip(grounds, [(203, 213, 225), (255, 82, 82)], strict=True):
            expect_ground(page, ground, tinted(WEST_COLOUR, hatch, 40))
        page.locator(".entry").click()
        expect(page.locator("#count")).to_have_text("16 tiles")

        shutil.move(tmp_path / f"{part_name(late.id, 0)}.parquet", layer)
        expect(page.locator("#summary")).to_contain_text("32 of 48 tiles")
        expect(page.locator("#count")).to_have_text("32 tiles")
        assert len(downloaded_hits(page)) == 32
        page.get_by_role("button", name="Clear").click()
        expect(page.locator(".entry")).to_have_text("harbor32")
        expect_ground(page, grounds[0], tinted(WEST_COLOUR, class_colour("harbor")))


def test_a_moved_or_replaced_scene_is_named_and_not_shown_until_it_is_back(page, tmp_path):
    layer = new_layer(tmp_path / "layer")
    for n, name in enumerate("abc"):
        add_scene(layer, write_scene(tmp_path / f"{name}.tif", east_m=130 * n))
    ground, pictures = tiles_of(layer, "c").geometry[4], page.locator(".hit img[src]")
    with served(layer) as address:
        page.goto(f"{address}?class=beach")
        page.get_by_label("Colours").fill("0")
        expect_ground(page, ground, WEST_COLOUR)
        for name in "abc":
            (tmp_path / f"{name}.tif").rename(tmp_path / name)
        write_scene(tmp_path / "c.tif", east_m=260, colour=GREEN)
        expect(page.locator("#note")).to_contain_text("a.tif, b.tif: the file has been moved")
        expect(page.locator("#note")).to_contain_text("c.tif: the file has changed")
        expect_ground(page, ground, BACKGROUND)
        expect(pictures).to_have_count(0)
        assert len(listed(page)) == 6

        for name in "abc":
            (tmp_path / name).replace(tmp_path / f"{name}.tif")
        expect(page.locator("#note")).to_be_empty()
        expect_ground(page, ground, WEST_COLOUR)
        expect(pictures.first).to_have_js_property("naturalWidth", 224)


def test_imagery_colour_and_caption_are_of_one_date(page, tmp_path):
    layer = new_layer(tmp_path / "layer")
    add_scene(layer, write_scene(tmp_path / "new.tif"), year=2023, **alike("harbor"))
    add_scene(layer, write_scene(tmp_path / "old.tif", colour=GREEN), year=2019, **alike("forest"))
    ground, dates = tiles_of(layer, "new").geometry[1], page.get_by_label("Date")
    with served(layer) as address:
        page.goto(address)
        for date, imagery, kind in ("", WEST_COLOUR, "harbor"), ("2019-06-01", GREEN, "forest"):
            dates.select_option(date)
            expect_ground(page, ground, tinted(imagery, class_colour(kind)))
            page.mouse.click(*on_screen(page, ground))
            expect(page.locator("#detail h2")).to_have_text(CAPTIONS[kind])
        expect(page.locator(".entry")).to_have_text("forest16")

        dates.select_option("")
        page.locator(".entry", has_text="forest").click()
        page.locator(".hit .open").first.click()
        expect(page.locator("#lifted")).to_have_text("On top: old.tif")
        page.get_by_label("Colours").fill("0")
        chosen = tiles_of(layer, "old").set_index("tile_id").geometry[listed(page)[0]]
        expect_ground(page, chosen, GREEN)


def test_any_of_many_scenes_is_found_by_name(page, tmp_path):
    layer = new_layer(tmp_path / "layer")
    add_scene(layer, write_scene(tmp_path / "far.tif", east_m=9000))
    add_scene(layer, write_scene(tmp_path / "near.tif"))

    def multiply(records):
        far, near = records
        copies = ({"id": f"{n}", "source": f"/{n}/chip.tif", "relative": None} for n in range(283))
        return [*(near.model_copy(update=copy) for copy in copies), far]

    change_records(layer, multiply)
    with served(layer) as address:
        page.goto(address)
        expect(page.locator(".mark")).to_have_count(1)  # So many in one place need no mark.
        expect(page.locator("#places option")).to_have_count(284)
        go_to(page, "nowhere")
        expect(page.locator("#note")).to_contain_text("No scene has “nowhere”")
        go_to(page, "FAR.tif")
        expect(page.get_by_label("Go to a scene")).to_have_value("")
        page.get_by_label("Colours").fill("0")
        expect_ground(page, tiles_of(layer, "far").geometry[4], WEST_COLOUR)
        go_to(page, "282/chip.tif")
        expect(page.locator(".mark")).to_have_count(0)
        assert float(re.search(r"at=[\d.]+,([\d.]+)", page.url)[1]) == pytest.approx(9, abs=0.002)


def test_pins_stay_on_the_copy_of_the_world_that_is_in_view(page, tmp_path):
    add_part(new_layer(tmp_path), "a", [*squares(2, 179.998, 0), *squares(7, -180, 0)])
    with served(tmp_path) as address:
        page.goto(f"{address}?class=harbor&at=0,0,2")
        for _ in range(2):
            page.locator(".hit:not(.selected) .open").first.click()
            expect(page.locator("#detail")).to_be_focused()
            page.get_by_role("button", name="Zoom out").click()
            page.get_by_role("button", name="Whole layer").click()
            for pin in page.locator("#map .rank").all():
                expect(pin).to_be_in_viewport()
        expect(page.locator("#map .rank")).to_have_count(2)


def test_damage_and_a_stopped_server_leave_no_stale_hits(page, tmp_path):
    part = add_part(new_layer(tmp_path), "a", squares(14))
    add_part(tmp_path, "b", squares(7, west=10.1))
    with served(tmp_path) as address:
        page.goto(f"{address}?q=boats")
        expect(page.locator("#count")).to_have_text("3 tiles")
        part.file.publish(b"damaged")
        search(page, "planes")
        expect(page.locator("#note")).to_contain_text("The layer is damaged, and 14 tiles")
        assert listed(page) == ["b_0"]
    search(page, "boats")
    expect(page.locator("#note")).to_contain_text("The viewer has stopped")
    expect(page.locator(".hit, #map .rank")).to_have_count(0)
    expect(page.locator("#downloads")).to_be_hidden()

    with served(tmp_path, urlsplit(address).port):
        expect(page.locator("#count")).to_have_text("1 tile")
        (tmp_path / "_manifest.json").write_text("{")
        page.reload()
        expect(page.locator("#name")).to_have_text("The layer cannot be opened")
        expect(page.locator("#note")).to_contain_text("_manifest.json is damaged")
