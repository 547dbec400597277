"""An export never destroys work, and never passes for more than it is."""

import json
import os
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import numpy as np
import pyarrow.parquet as pq
import pytest
import shapely

from rsic_batch import InputError, RsicError, export
from rsic_batch.layer.export import write_rows
from rsic_batch.layer.failures import Failure, write_failures
from rsic_batch.layer.ledger import write_ledger
from rsic_batch.layer.parts import Part, part_name
from rsic_batch.layer.reader import open_layer
from rsic_batch.layer.schema import SCHEMA
from rsic_batch.storage import locate
from tests.layer.export.files import FORMATS, read
from tests.layer.search.layers import add_part, new_layer, plan_part, rsic, squares


def correct(file):
    """Change one caption, to one of the same length, as each format's own tools would."""
    if file.suffix == ".gpkg":
        with closing(sqlite3.connect(file)) as database, database:
            edit_by_sql(database)
    elif file.suffix == ".parquet":
        read(file).replace("a pond is surrounded by grass", "a pool").to_parquet(file)
    else:
        file.write_text(file.read_text().replace("a pond", "a pool", 1))


def edit_by_sql(database):
    for name in ("IsEmpty", "MinX", "MaxX", "MinY", "MaxY"):  # The index's triggers name these.
        database.create_function(f"ST_{name}", 1, lambda geometry: 0)
    database.execute("UPDATE tiles SET caption = 'a pool' WHERE fid = 1")


@contextmanager
def room_for(size):
    """Writes past `size` bytes of a file fail, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("suffix", FORMATS)
class TestEveryFormat:
    def test_corrections_are_kept_unless_overwritten(self, layer, tmp_path, suffix):
        file = tmp_path / f"out{suffix}"
        search = "search", layer, "--class", "pond", "-o", file
        assert rsic("export", layer, file) == rsic(*search) == rsic("export", layer, file) == 0
        for command in (("export", layer, file), search):
            correct(file)
            corrected = file.read_bytes()
            assert rsic(*command) == 2
            assert file.read_bytes() == corrected
            assert rsic(*command, "--overwrite") == 0
            assert not read(file).caption.str.contains("pool").any()

    def test_an_export_is_known_from_another_layer_or_machine(
        self, layer, tmp_path, suffix, user_state
    ):
        file = tmp_path / f"out{suffix}"
        export(new_layer(tmp_path / "other"), file)
        export(layer, file)
        shutil.rmtree(user_state)
        assert export(layer.rename(tmp_path / "moved"), file.rename(tmp_path / f"b{suffix}")) == 49

    @pytest.mark.filterwarnings("ignore::RuntimeWarning")
    def test_a_full_disk_keeps_the_earlier_file(self, layer, tmp_path, suffix):
        file = tmp_path / "exports" / f"out{suffix}"
        export(layer, file)
        before = file.read_bytes()
        shortfalls = [2, 3, 5, 100, *np.random.default_rng(0).integers(2, len(before), 8)]
        for shortfall in shortfalls:
            with room_for(len(before) - shortfall), pytest.raises(RsicError, match="Cannot write"):
                export(layer, file)
            assert file.read_bytes() == before
        assert list(file.parent.iterdir()) == [file]


def test_a_geopackage_may_be_looked_at_but_its_open_edits_are_kept(layer, tmp_path):
    file = tmp_path / "out.gpkg"
    export(layer, file)
    with closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA journal_mode = WAL")  # As QGIS does.
    export(layer, file)
    with closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        edit_by_sql(database)
        database.commit()
        with pytest.raises(InputError, match="--overwrite"):
            export(layer, file)
        export(layer, file, overwrite=True)
        assert "a pool" not in set(read(file).caption)


def test_an_edit_saved_during_an_export_is_kept(layer, tmp_path):
    file = tmp_path / "out.csv"

    def batches():
        file.write_text("my notes")
        yield open_layer(layer).parts[0].read()

    with pytest.raises(InputError, match="would be lost"):
        write_rows(batches(), SCHEMA, file)
    assert file.read_text() == "my notes"


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_an_input_is_never_replaced(layer, tmp_path, link, capsys):
    area = file = tmp_path / "town.geojson"
    area.write_text(shapely.to_geojson(shapely.box(9, 49, 12, 51)))
    if link:
        link(area, file := tmp_path / "link.geojson")
    assert rsic("search", layer, "--within", area, "-o", file, "--overwrite") == 2
    assert "is an input" in capsys.readouterr().err
    assert json.loads(file.read_text())["type"] == "Polygon"


def test_the_next_export_clears_up_after_a_killed_one_but_not_a_running_one(layer, tmp_path):
    script = (
        "import sys; from rsic_batch.layer.export import write_rows\n"
        "from rsic_batch.layer.schema import SCHEMA\n"
        "write_rows((input('writing\\n') for _ in 'a'), SCHEMA, sys.argv[1])"
    )
    folder = tmp_path / "exports"
    command = [sys.executable, "-c", script, folder / "first.csv"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        assert other.stdout.readline() == b"writing\n"
        export(layer, folder / "second.csv")
        assert list(folder.rglob("first.csv"))
        other.send_signal(signal.SIGKILL)
    export(layer, folder / "second.csv")
    assert [file.name for file in folder.iterdir()] == ["second.csv"]


def pending(layer):
    plan_part(layer, "c", 7)
    return 49, "7 tiles are not captioned yet"


def failed(layer):
    plan_part(layer, "c", 7)
    write_failures(locate(layer), [Failure(scene="c.tif", cause="torn", part=part_name("c", 0))])
    return 49, "7 tiles failed"


def unplanned(layer):
    write_failures(locate(layer), [Failure(scene="c.tif", cause="no raster")])
    return 49, "c.tif could not be read"


def deleted(layer):
    write_ledger(locate(layer), {part.name: part.verify() for part in open_layer(layer).parts})
    next(layer.glob("part-b*")).unlink()
    return 40, "9 tiles are in missing or damaged parts (part-b-00000)"


def truncated(layer):
    os.truncate(next(layer.glob("part-b*")), 2000)
    return 40, "9 tiles are in missing or damaged parts (part-b-00000)"


@pytest.mark.parametrize("harm", [pending, failed, unplanned, deleted, truncated])
def test_an_incomplete_layer_says_what_is_missing(layer, tmp_path, capsys, harm):
    left, message = harm(layer)
    assert rsic("export", layer, tmp_path / "out.parquet") == 1
    assert message in capsys.readouterr().err
    assert len(read(tmp_path / "out.parquet")) == left
    assert rsic("search", layer, "--class", "pond") == 0
    assert message in capsys.readouterr().err
    with pytest.raises(RsicError, match=f"other {left} tiles"):
        export(layer, tmp_path / "out.csv")


def test_changed_bytes_are_never_read_as_rows(layer):
    file = layer / "part-b-00000.parquet"
    column = pq.read_metadata(file).row_group(0).column(SCHEMA.get_field_index("confidence"))
    content = bytearray(file.read_bytes())
    content[column.data_page_offset + column.total_compressed_size - 1] ^= 1
    file.write_bytes(content)
    with pytest.raises(InputError, match="Cannot read part-b-00000"):
        open_layer(layer).read()


def test_a_stray_copy_of_a_part_is_left_out_and_named(layer, tmp_path, capsys):
    shutil.copy(layer / "part-b-00000.parquet", layer / "part-b-00000 (1).parquet")
    for command, rows in (
        (["export", layer], 49),
        (["search", layer, "--min-confidence", 0.1, "--all", "-o"], 49),
        (["summarize", layer, "-o"], 1),
    ):
        assert rsic(*command, tmp_path / "out.csv") == 0
        assert "part-b-00000 (1).parquet" in capsys.readouterr().err
        assert len(read(tmp_path / "out.csv")) == rows


def test_units_with_no_data_and_absent_embeddings_leave_no_gap(layer, tmp_path):
    plan_part(layer, "collar", 5)
    Part(locate(layer), part_name("collar", 0)).write(SCHEMA.empty_table(), np.empty((0, 16)))
    next(layer.rglob("part-a*.npy")).unlink()
    assert export(layer, tmp_path / "out.csv") == 49


def test_an_unfinished_export_is_replaced_as_the_layer_grows(layer, tmp_path):
    pending(layer)
    assert [rsic("export", layer, tmp_path / "out.csv") for _ in range(2)] == [1, 1]
    add_part(layer, "c", squares(7, west=12))
    assert export(layer, tmp_path / "out.csv") == 56


def test_parquet_and_geojson_carry_the_layers_settings(layer, tmp_path):
    for name in ("out.parquet", "out.geojson"):
        export(layer, tmp_path / name, 3857)
    settings = json.loads((tmp_path / "out.geojson").read_text())["RSIC_SETTINGS"]
    assert pq.read_schema(tmp_path / "out.parquet").metadata[b"RSIC_SETTINGS"] == settings.encode()
    assert json.loads(settings)["decoder"] == "fusion"
