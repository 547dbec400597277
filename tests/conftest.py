import os
import urllib.request
from pathlib import Path

# Set before Ray or an S3 client is imported: no test may reach beyond loopback.
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="test",
    AWS_SECRET_ACCESS_KEY="test",
    AWS_DEFAULT_REGION="us-east-1",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    RAY_ENABLE_AUTO_CONNECT="0",
    RAY_USAGE_STATS_ENABLED="0",
    RAY_USAGE_STATS_REPORT_URL="http://127.0.0.1:9/",
    HF_HUB_DISABLE_TELEMETRY="1",
    OMP_NUM_THREADS="1",  # Test processes share the cores, and idle threads would spin on them.
)

import pytest
import yaml
from filelock import FileLock
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Ray's tests are the longest. Started first, they leave no process idle at the end."""
    items.sort(key=lambda item: item.path.parent.name not in ("cluster", "training"))


@pytest.fixture(scope="session")
def built_once(tmp_path_factory):
    """`built_once(name, build)` is a path that `build(path)` has made, once for all processes."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root

    def path_of(name, build):
        folder = root / f"once-{name}"
        folder.mkdir(exist_ok=True)
        with FileLock(folder / "lock"):
            if not (folder / "done").exists():
                build(folder / name)
                (folder / "done").touch()
        return folder / name

    return path_of


@pytest.fixture(scope="session")
def real_data():
    if "RSIC_TEST_DATA" not in os.environ:
        pytest.skip("RSIC_TEST_DATA does not name a folder of real imagery")
    return Path(os.environ["RSIC_TEST_DATA"])


@pytest.fixture(scope="session")
def tiny_language_models(built_once):
    """Folders of the real T5, BART, PEGASUS and GPT-2 classes, with random weights."""
    from tests.tiny import write_language_models

    folder = built_once("language", write_language_models)
    return {model.name: str(model) for model in sorted(folder.iterdir())}


@pytest.fixture(scope="session")
def tiny_dataset(built_once):
    from tests.tiny import write_dataset

    return built_once("colours", write_dataset)


@pytest.fixture(scope="session")
def tiny_recipe(tmp_path_factory, tiny_language_models):
    from tests.tiny import recipe

    file = tmp_path_factory.mktemp("recipe") / "tiny.yaml"
    file.write_text(yaml.safe_dump(recipe(tiny_language_models["t5"])))
    return file


@pytest.fixture(scope="session")
def tiny_model(built_once, tiny_dataset, tiny_recipe):
    """Trained to call green tiles forest, blue ones water, yellow ones sand and grey ones road."""
    from tests.tiny import train_here

    return built_once("tiny", lambda model: train_here(tiny_dataset, model, tiny_recipe))


@pytest.fixture(scope="session")
def tagged_dataset(built_once):
    from tests.tiny import write_tagged_dataset

    return built_once("pairs", write_tagged_dataset)


@pytest.fixture(scope="session")
def tagged_model(built_once, tagged_dataset, tiny_language_models):
    from tests.tiny import recipe, train_here

    settings = recipe(tiny_language_models["t5"], epochs=14)
    settings["captioner"]["schedule"]["epochs"] = 8
    return built_once("tagged", lambda model: train_here(tagged_dataset, model, settings))


@pytest.fixture(scope="session")
def demo(built_once):
    """The folder that `rsic demo` makes. It needs the starter's language model."""
    import rsic_batch

    return built_once("demo", rsic_batch.demo)


@pytest.fixture
def bucket(monkeypatch):
    from moto.server import ThreadedMotoServer

    from rsic_batch.storage import locate

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    urllib.request.urlopen(urllib.request.Request(f"{endpoint}/datasets", method="PUT")).close()
    yield locate("s3://datasets")
    # What moto stores would outlive its server.
    urllib.request.urlopen(f"{endpoint}/moto-api/reset", data=b"").close()
    server.stop()
