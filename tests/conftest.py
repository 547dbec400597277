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
)

import pytest
import yaml
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    if "RSIC_TEST_DATA" not in os.environ:
        pytest.skip("RSIC_TEST_DATA does not name a folder of real imagery")
    return Path(os.environ["RSIC_TEST_DATA"])


@pytest.fixture(scope="session")
def tiny_language_models(tmp_path_factory):
    """Folders of the real T5, BART, PEGASUS and GPT-2 classes, with random weights."""
    from tests.tiny import write_language_models

    return write_language_models(tmp_path_factory.mktemp("language"))


@pytest.fixture(scope="session")
def tiny_dataset(tmp_path_factory):
    from tests.tiny import write_dataset

    return write_dataset(tmp_path_factory.mktemp("data") / "colours")


@pytest.fixture(scope="session")
def tiny_recipe(tmp_path_factory, tiny_language_models):
    from tests.tiny import recipe

    file = tmp_path_factory.mktemp("recipe") / "tiny.yaml"
    file.write_text(yaml.safe_dump(recipe(tiny_language_models["t5"])))
    return file


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory, tiny_dataset, tiny_recipe):
    """Trained to call green tiles forest, blue ones water, yellow ones sand and grey ones road."""
    from tests.tiny import train_here

    return train_here(tiny_dataset, tmp_path_factory.mktemp("model") / "tiny", tiny_recipe)


@pytest.fixture(scope="session")
def tagged_dataset(tmp_path_factory):
    from tests.tiny import write_tagged_dataset

    return write_tagged_dataset(tmp_path_factory.mktemp("data") / "pairs")


@pytest.fixture(scope="session")
def tagged_model(tmp_path_factory, tagged_dataset, tiny_language_models):
    from tests.tiny import recipe, train_here

    settings = recipe(tiny_language_models["t5"], epochs=14)
    settings["captioner"]["schedule"]["epochs"] = 8
    return train_here(tagged_dataset, tmp_path_factory.mktemp("model") / "tagged", settings)


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The folder that `rsic demo` makes. It needs the starter's language model."""
    import rsic_batch

    folder = tmp_path_factory.mktemp("demo")
    rsic_batch.demo(folder)
    return folder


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
