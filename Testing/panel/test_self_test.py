import unittest

import pytest
from standin.user import User

from LungCancerSegLib.slicer_ui import work

NOT_IN_SLICER = ("tqdm", "safetensors", "onnx", "openvino", "torch", "monai", "matplotlib", "skimage", "distributed")


@pytest.fixture
def bare_worker(tmp_path, monkeypatch):
    """The real worker, with only what Slicer bundles and the first use installs."""
    script = tmp_path / "bare_worker.py"
    script.write_text(f"""
import runpy, sys
sys.modules.update(dict.fromkeys({NOT_IN_SLICER!r}))
import LungCancerSegLib.review.dicom_export, LungCancerSegLib.files.sample, LungCancerSegLib.files.dicom.write_seg
runpy.run_path({str(work.SCRIPT)!r}, run_name="__main__")
""")
    monkeypatch.setattr(work, "SCRIPT", script)


@pytest.mark.usefixtures("bare_worker")
def test_self_test(application):
    """As ctest runs it: found by unittest, without a window."""
    application.has_window = False
    result = unittest.TestResult()
    unittest.defaultTestLoader.loadTestsFromModule(application.module).run(result)
    assert (result.testsRun, result.errors, result.failures) == (1, [], [])


def test_reload_and_test_plays_the_self_test_in_the_open_panel(application):
    application.open_module()
    application.module.LungCancerSegTest().runTest()
    assert User(application).states()["GTVp"] == "accepted"
