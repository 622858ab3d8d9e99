"""What launch.py has Slicer run."""

import json
import os
import runpy
import sys
from pathlib import Path

import slicer

import LungCancerSegLib
from LungCancerSegLib.slicer_ui.install import packages

ROOT = Path(LungCancerSegLib.__file__).parents[1]
_TOOLS = ROOT / "build" / "slicer-test-tools"


def run_tests(arguments):
    """pytest goes into a folder of its own, so that Slicer's Python gains only what the module itself installs."""
    if not _TOOLS.is_dir():
        slicer.util.pip_install(["--target", str(_TOOLS), "pytest", "hypothesis"])
    sys.path.append(str(_TOOLS))
    import pytest

    names_tests = any(Path(argument.partition("::")[0]).exists() for argument in arguments)
    everything = [] if names_tests else [str(ROOT / "Testing" / "panel")]
    status = pytest.main([*everything, "-p", "no:cacheprovider", "-p", "no:faulthandler", *arguments])
    if status:
        raise SystemError(f"pytest ended with status {int(status)}")


task, *arguments = json.loads(os.environ["LUNGCANCERSEG_TASK"])
sys.path.insert(0, str(ROOT / "Testing"))
# Slicer's own streams feed its Python console, which is slow and is no terminal.
sys.stdout, sys.stderr = (open(number, "w", 1, "utf-8", closefd=False) for number in (1, 2))  # noqa: SIM115
packages.install_for_first_use(in_testing=True)
if task == "tests":
    run_tests(arguments)
else:
    sys.argv = arguments
    sys.path.insert(0, str(Path(arguments[0]).resolve().parent))
    runpy.run_path(arguments[0], run_name="__main__")
