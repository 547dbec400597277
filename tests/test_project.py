import subprocess
import sys
from pathlib import Path

import rsic_batch
from rsic_batch.api.schemas import schemas

ROOT = Path(__file__).parent.parent


def test_schemas_match_the_code():
    stored = {file.name: file.read_text() for file in (ROOT / "schemas").iterdir()}
    assert stored == schemas(), "run `make schemas`"


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "rsic_batch", "--help"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "ray", "numpy", "pyarrow", "pydantic"}


def test_every_public_name_exists():
    assert all(callable(getattr(rsic_batch, name)) for name in rsic_batch.__all__)


def test_the_gpu_benchmark_needs_no_ray_and_no_gis_library():
    script = "import sys, benchmarks.in_memory; print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=ROOT)
    assert "torch" in run.stdout.split(), run.stderr
    assert not set(run.stdout.split()) & {"ray", "rasterio", "shapely", "pyproj", "geopandas"}
