"""Settings and real data for all tests."""

import gc
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from LungCancerSegLib.imaging.phantom import chest_phantom
from LungCancerSegLib.networks.model import load_model
from LungCancerSegLib.pipeline.segmenter import Segmenter

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).resolve().parent.parent


def pytest_collection_finish():
    gc.freeze()  # or each collection of garbage goes through all that torch, VTK and Qt have imported


@pytest.fixture(scope="session")
def packed_data():
    """The folder of packed public scans. Tests that need it skip without it, unless it is required."""
    folder = Path(os.environ.get("LUNGCANCERSEG_DATA", ROOT.parent / "shared" / "data"))
    if not (folder / "unpack.py").is_file():
        stop = pytest.fail if os.environ.get("LUNGCANCERSEG_REQUIRE_DATA") else pytest.skip
        stop(f"The real CT data is not in {folder}; set LUNGCANCERSEG_DATA to its folder.")
    return folder


@pytest.fixture(scope="session")
def real_data(packed_data, tmp_path_factory):
    """Call with patterns such as 'crops/test/*' to get the folder that they are unpacked under."""
    folder = Path(os.environ.get("LUNGCANCERSEG_UNPACKED") or tmp_path_factory.mktemp("data"))

    def unpack(*patterns):
        subprocess.run([sys.executable, "-B", packed_data / "unpack.py", folder, *patterns], check=True)
        return folder

    return unpack


@pytest.fixture(scope="session")
def lung1_001(real_data):
    """A real planning CT and its RTSTRUCT, as DICOM."""
    return real_data("dicom/LUNG1-001*") / "dicom" / "LUNG1-001"


@pytest.fixture(scope="session")
def phantom():
    """The generated chest and its tumour's mask."""
    return chest_phantom()


@pytest.fixture(scope="session")
def default_segmenter():
    return Segmenter(load_model(), "cpu")
