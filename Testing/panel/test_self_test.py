import sys
import unittest

import pytest
from driving.user import User

from LungCancerSegLib.slicer_ui.state import job_runner

pytestmark = pytest.mark.slow

NOT_IN_SLICER = ("tqdm", "safetensors", "onnx", "openvino", "torch", "monai", "matplotlib", "skimage", "distributed")


@pytest.fixture
def bare_worker(tmp_path, monkeypatch):
    """The real worker, with only what Slicer bundles and the first use installs."""
    script = tmp_path / "bare_worker.py"
    script.write_text(f"""
import runpy, sys
sys.modules.update(dict.fromkeys({NOT_IN_SLICER!r}))
import LungCancerSegLib.files.contours.dicom_export, LungCancerSegLib.files.sample
import LungCancerSegLib.files.dicom.seg.write_seg
runpy.run_path({str(job_runner.SCRIPT)!r}, run_name="__main__")
""")
    monkeypatch.setattr(job_runner, "SCRIPT", script)


@pytest.mark.usefixtures("bare_worker")
def test_self_test(standin):
    """As ctest runs it in a fresh Slicer: found by unittest, without a window, and with nobody to ask."""
    standin.has_window, standin.pip.testing, standin.pip.missing = False, True, {"onnxruntime", "msgspec", "nibabel"}
    result = unittest.TestResult()
    unittest.defaultTestLoader.loadTestsFromModule(standin.module).run(result)
    assert (result.testsRun, result.errors, result.failures) == (1, [], [])
    assert standin.pip.present == standin.pip.missing


def test_reload_and_test_plays_the_self_test_in_the_open_panel(application):
    application.open_module()
    sys.modules["LungCancerSeg"].LungCancerSegTest().runTest()
    assert User(application).states()["GTVp"] == "accepted"
