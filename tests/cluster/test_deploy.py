"""The files that set a cluster up, against their readers' schemas and against each other."""

import re
import tomllib
from pathlib import Path

import jsonschema
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from ray.autoscaler._private.kuberay import autoscaling_config as kuberay
from ray.autoscaler._private.util import validate_config

from rsic_batch.cluster.layout import choose_layout
from tests.pipeline.rig import ROOT


def read(name):
    return (ROOT / name).read_text()


AWS = yaml.safe_load(read("ray_cluster.yaml"))
ACCOUNT, JOB = yaml.safe_load_all(read("deploy/rayjob.yaml"))
PINS = dict(re.findall(r"^(\S+)==(\S+)", read("deploy/requirements.txt"), re.MULTILINE))


def starts_gpus_from_none(config):
    head = config["available_node_types"][config["head_node_type"]]["resources"]
    return head["CPU"] == 0 and choose_layout([head]).on_gpu


def test_the_cluster_file_fits_rays_own_schema():
    validate_config(AWS)
    assert AWS["auth_mode"] == "token"
    assert starts_gpus_from_none(AWS)
    gpu_worker = AWS["available_node_types"]["gpu_worker"]
    assert gpu_worker["node_config"]["InstanceMarketOptions"] == {"MarketType": "spot"}
    assert "0.0.0.0" not in str(AWS)


def test_the_roles_are_those_that_the_cluster_file_names():
    resources = yaml.safe_load(read("deploy/iam.yaml"))["Resources"]
    made = {each["Properties"].get("InstanceProfileName") for each in resources.values()}
    kinds = AWS["available_node_types"].values()
    assert {kind["node_config"]["IamInstanceProfile"]["Name"] for kind in kinds} == made - {None}
    (policy,) = resources["HeadRole"]["Properties"]["Policies"]
    conditions = [each.get("Condition") for each in policy["PolicyDocument"]["Statement"]]
    assert {"StringEquals": {"aws:ResourceTag/ray-cluster-name": AWS["cluster_name"]}} in conditions
    assert {"StringEquals": {"iam:AWSServiceName": "spot.amazonaws.com"}} in conditions


def test_nodes_install_only_what_is_pinned():
    lines = [*AWS["setup_commands"], *read("deploy/Dockerfile").splitlines()]
    installs = [line for line in lines if "pip install" in line]
    assert sum("deploy/requirements.txt" in line for line in installs) == 2
    assert all("--no-deps" in line or "==" in line for line in installs)
    assert f"FROM python:{read('.python-version').strip()}-" in read("deploy/Dockerfile")


def test_the_pins_fit_the_project():
    for text in tomllib.loads(read("pyproject.toml"))["project"]["dependencies"]:
        wanted = Requirement(text.replace("faiss-cpu", "faiss-gpu"))
        pin = PINS.get(canonicalize_name(wanted.name))
        assert pin and pin in wanted.specifier, f"run deploy/pin for {text}"
    assert "faiss-cpu" not in PINS


def test_the_ray_job_fits_kuberays_schema_and_asks_for_a_token():
    jsonschema.validate(
        JOB, yaml.safe_load(Path(__file__).with_name("rayjob_schema.yaml").read_text())
    )
    cluster = JOB["spec"]["rayClusterSpec"]
    assert (cluster["authOptions"], cluster["rayVersion"]) == ({"mode": "token"}, PINS["ray"])
    assert (ROOT / JOB["spec"]["entrypoint"].split()[1].removeprefix("/app/")).is_file()
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        assert group["template"]["spec"]["serviceAccountName"] == ACCOUNT["metadata"]["name"]


def test_rays_autoscaler_reads_the_ray_job():
    cluster = {"metadata": {"name": "a", "namespace": "b"}, "spec": JOB["spec"]["rayClusterSpec"]}
    config = kuberay._derive_autoscaling_config_from_ray_cr(cluster)
    assert starts_gpus_from_none(config)
    assert config["available_node_types"]["gpu"]["resources"]["GPU"] == 1
