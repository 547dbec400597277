"""What `import rsic_batch` gives a program, and what it leaves alone."""

import ast
import inspect
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import rsic_batch
from rsic_batch.pipeline.options import Options

IMPORT_EVERYTHING = """
import importlib, pkgutil, sys, traceback
import rsic_batch

def ours(event, arguments):
    if event in ("os.putenv", "os.unsetenv"):
        stack = traceback.walk_stack(sys._getframe(1))
        modules = (frame.f_globals["__name__"] for frame, _ in stack)
        module = next(m for m in modules if m.partition(".")[0] not in sys.stdlib_module_names)
        if module.startswith("rsic_batch"):
            print(module, "sets", arguments[0])

sys.addaudithook(ours)
for found in pkgutil.walk_packages(rsic_batch.__path__, "rsic_batch."):
    if not found.name.endswith("__main__"):
        importlib.import_module(found.name)
"""


def test_no_module_changes_the_environment_as_it_is_imported():
    """Libraries set variables of their own, so each change is traced to the code that made it."""
    run = subprocess.run([sys.executable, "-c", IMPORT_EVERYTHING], capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (0, ""), run.stderr


def test_a_type_checker_sees_the_names_that_a_program_gets():
    tree = ast.parse(Path(rsic_batch.__file__).read_text())
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    typed = {name.asname for node in imports for name in node.names if name.asname}
    assert typed == set(rsic_batch.__all__) > {"open_layer", "SearchIndex", "Status", "Hits"}


def test_caption_spells_out_every_option_with_its_default():
    parameters = inspect.signature(rsic_batch.caption).parameters
    defaults = {option.name: option.default for option in fields(Options)}
    assert {name: parameters[name].default for name in defaults} == defaults
