import signal

import pytest
import yaml

from rsic_batch.cli.app import main
from rsic_batch.cluster.runtime import connect
from rsic_batch.errors import InputError
from rsic_batch.inference.folder import open_model
from rsic_batch.training.recipe import NAMED, load_recipe
from tests.tiny import recipe as tiny


@pytest.fixture(scope="module")
def cluster():
    with connect("local", num_cpus=2, log_to_driver=False):
        yield


@pytest.mark.parametrize("name", sorted(file.stem for file in NAMED.glob("*.yaml")))
def test_every_recipe_runs_through_the_command(
    name, cluster, tiny_dataset, tagged_dataset, tiny_language_models, tiny_model, tmp_path, capsys
):
    language_model = tiny_language_models["pegasus" if name == "paper" else "t5"]
    settings = tiny(language_model, epochs=1) | {"extends": name}
    if not load_recipe(name).encoder.schedule.epochs:
        settings["encoder"]["schedule"]["epochs"] = 0
    if name == "default":
        settings["writer"] = {"epochs": 1, "batch_size": 8, "learning_rate": 0.02}
    settings["text"] = None  # Ray's workers would download the sentence encoder; see test_tutor.py.
    dataset = tagged_dataset if name == "starter" else tiny_dataset
    (tmp_path / "small.yaml").write_text(yaml.safe_dump(settings))
    options = {"finetune": ["--from", tiny_model], "paper": ["--workers", 2]}.get(name, [])
    command = ["train", dataset, "-o", tmp_path / "m", "--recipe", tmp_path / "small.yaml"]
    on_interrupt = signal.getsignal(signal.SIGINT)
    with pytest.raises(SystemExit) as done:
        main([str(part) for part in command + options])
    printed = capsys.readouterr().err
    assert done.value.code == 0, printed
    assert signal.getsignal(signal.SIGINT) is on_interrupt
    assert "captioner: epoch 2/2" in printed
    model = open_model(tmp_path / "m")
    assert model.info.captioner.neck == load_recipe(name).captioner.model.neck
    assert set(model.gallery().authors) == {"model" if name == "default" else "dataset"}
    assert bool(model.info.tagger) == (name == "starter")
    assert list((tmp_path / "m.training").glob("logs/*/events.*"))
    assert [path.name for path in (tmp_path / "m.training").iterdir()] == ["logs"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("encoder: {schedule: {epoch: 3}}", "nearest is `encoder.schedule.epochs`"),
        ("captioner: {model: {hiden_size: 3}}", "nearest is `captioner.model.hidden_size`"),
        ("Seed: 3", "nearest is `seed`"),
        ("captioner: {model: {neck: cone}}", "captioner.model.neck"),
        ("captioner: {model: {hidden_size: 0}}", "hidden_size must be 1 or more"),
        ("extends: nothing", "nothing is no recipe"),
        ("a: [", "not valid YAML"),
        ("- a", "key: value"),
        ("", "key: value"),
    ],
)
def test_a_bad_recipe_is_explained(tmp_path, text, message):
    (tmp_path / "r.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_recipe(tmp_path / "r.yaml")


def test_a_recipe_changes_only_what_it_names(tmp_path):
    text = "extends: paper\r\nencoder:\r\n  schedule: {learning_rate: 3e-4}\r\n"
    (tmp_path / "r.yaml").write_text(text, encoding="utf-8-sig")
    schedule = load_recipe(tmp_path / "r.yaml").encoder.schedule
    assert (schedule.learning_rate, schedule.batch_size) == (3e-4, 64)


def test_a_recipe_extends_the_file_beside_it(tmp_path):
    (tmp_path / "base.yaml").write_text("extends: Paper\nseed: 7")
    (tmp_path / "r.yaml").write_text("extends: base.yaml")
    recipe = load_recipe(tmp_path / "r.yaml")
    assert (recipe.seed, recipe.encoder.augment) == (7, "paper")
