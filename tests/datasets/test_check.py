import json

import pytest
from PIL import Image

from rsic_batch.cli.app import main
from rsic_batch.datasets.check import check
from tests.datasets.samples import draw


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(["check", *map(str, arguments)])
    return stop.value.code, capsys.readouterr().out


@pytest.fixture
def faulty(tmp_path):
    for seed, name in enumerate("abcde"):
        draw(tmp_path / f"{name}.png", seed)
    Image.open(tmp_path / "a.png").save(tmp_path / "copy.tif")
    (tmp_path / "b.png").write_bytes((tmp_path / "b.png").read_bytes()[:200])
    (tmp_path / "page.jpg").write_text("<html>")
    rows = [
        "image,caption,class,split",
        "a.png,a pier,port,train",
        "b.png,cut short,port,train",
        "c.png, . ,port,train",
        f"d.png,{'word ' * 31},wood,val",
        "copy.tif,a pier again,port,test",
        "gone.png,nothing,port,test",
        "page.jpg,no image,,test",
        "e.png,[red]trees,wood,test",
    ]
    (tmp_path / "list.csv").write_text("\n".join(rows))
    return tmp_path


def test_every_fault_is_found_with_its_row(faulty):
    report = check(faulty)
    assert {(each.kind, each.origin, each.is_error) for each in report.problems} == {
        ("unreadable image", "list.csv, row 3", True),
        ("empty caption", "list.csv, row 4", False),
        ("long caption", "list.csv, row 5", False),
        ("duplicate across splits", "list.csv, row 6", True),
        ("missing image", "list.csv, row 7", True),
        ("unreadable image", "list.csv, row 8", True),
    }
    assert report.splits == {"train": 2, "val": 1, "test": 3}
    assert report.classes == {"port": 3, "wood": 2}


def test_the_command_fails_only_on_errors(faulty, capsys):
    status, output = run(capsys, faulty, "--json")
    assert (status, len(json.loads(output)["problems"])) == (1, 6)
    assert "list.csv, row 7: gone.png is not in" in run(capsys, faulty)[1]
    (faulty / "list.csv").write_text("image,caption\na.png,a pier\nc.png,\n")
    status, output = run(capsys, faulty)
    assert status == 0
    assert "Problems: empty caption 1" in output
    assert run(capsys, faulty / "absent")[0] == 2
