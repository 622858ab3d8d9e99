import os
import shutil
import subprocess

import pytest

from LungCancerSegLib.cli.main import main


@pytest.fixture
def command(capfd):
    """Runs `lungcancerseg`, and returns its exit status, output and errors."""

    def run(*arguments):
        capfd.readouterr()
        return main(list(map(str, arguments))), *capfd.readouterr()

    return run


@pytest.fixture
def tool():
    """Runs a program that is no part of this project, and returns all that it prints."""

    def run(name, *arguments):
        if not shutil.which(name):
            stop = pytest.fail if os.environ.get("LUNGCANCERSEG_REQUIRE_DATA") else pytest.skip
            stop(f"{name} is not installed; Debian has it in dicom3tools or plastimatch.")
        done = subprocess.run([name, *map(str, arguments)], capture_output=True, errors="replace", check=False)
        return done.stdout + done.stderr

    return run
