"""The default model's corrector, on the phantom and on real patients."""

import numpy as np
import pytest
from shapes import ball, cut_out, save

from LungCancerSegLib.analysis.contours import same_voxels
from LungCancerSegLib.analysis.metrics import dice
from LungCancerSegLib.cli.main import main
from LungCancerSegLib.files.contours.read_segments import joined_mask, read_segments, reference_mask
from LungCancerSegLib.files.ct import read_ct
from LungCancerSegLib.imaging.phantom import TUMOUR_CENTRE_LPS_MM
from LungCancerSegLib.imaging.resample import union
from LungCancerSegLib.networks.model import load_model
from LungCancerSegLib.networks.onnx_backend import OnnxBackend
from LungCancerSegLib.networks.openvino_backend import OpenVinoBackend
from LungCancerSegLib.networks.torch_backend import TorchBackend
from LungCancerSegLib.pipeline.segmenter import Segmenter
from LungCancerSegLib.pipeline.simulated_user import deepest_error, dice_by_clicks, largest_slice

pytestmark = pytest.mark.slow

LEAK_MM = np.add(TUMOUR_CENTRE_LPS_MM, (21, 0, 0))


def refine(*words):
    return main(["refine", *map(str, words), "--device", "cpu"])


@pytest.fixture
def leaking(phantom, tmp_path):
    """The files of a piece of the phantom, and of its tumour's contour with a leak."""
    ct = cut_out(phantom[0])
    mask = union([phantom[1], ball(ct.grid, LEAK_MM, 10)], ct.grid)
    return save(ct, tmp_path / "ct.nii.gz"), save(mask.with_array(mask.array.astype("u1")), tmp_path / "start.nrrd")


@pytest.mark.parametrize("name", ["new.seg.nrrd", "new.nii.gz", "folder"])
def test_the_command_removes_a_leak_and_records_the_scan(leaking, phantom, tmp_path, name):
    assert refine(leaking[0], "--start", leaking[1], "--exclude", *LEAK_MM, "-o", tmp_path / name) == 0
    (segment,) = read_segments(tmp_path / name / "refined.seg.nrrd" if name == "folder" else tmp_path / name)
    assert dice(segment.mask, phantom[1]) > 0.95
    assert (segment.provenance, segment.scan_sha256) == ("reworked", read_ct(leaking[0]).identity.sha256)


def test_the_command_applies_points_in_the_order_given(leaking, default_segmenter, tmp_path):
    words = ["--include", *TUMOUR_CENTRE_LPS_MM, "--exclude", *LEAK_MM, "--include", *LEAK_MM]
    assert refine(leaking[0], *words, "-o", tmp_path / "new.nii") == 0
    refinement = default_segmenter.refine(read_ct(leaking[0]))
    for point, include in ((TUMOUR_CENTRE_LPS_MM, True), (LEAK_MM, False), (LEAK_MM, True)):
        refinement.click(point, include)
    assert same_voxels(joined_mask(read_segments(tmp_path / "new.nii")), refinement.mask)


@pytest.mark.parametrize(
    ("words", "output", "cause"),
    [
        ([], "new.nii", "No point was given"),
        (["--exclude", *LEAK_MM], "new.nii", "nothing to exclude from"),
        (["--include", *LEAK_MM], "new.dcm", "must end in"),
        (["--include", *LEAK_MM], "ct.nii.gz", "exists already"),
        (["--include", 900, 0, 0], "new.nii", "outside the scan"),
        (["--include", "nan", 0, 0], "new.nii", "finite"),
        (["--include", *LEAK_MM, "--segment", "GTV"], "new.nii", "Add --start"),
    ],
)
def test_the_command_names_a_mistake_and_writes_nothing(leaking, tmp_path, capsys, words, output, cause):
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    assert refine(leaking[0], *words, "-o", tmp_path / output) == 2
    assert cause in capsys.readouterr().err
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_a_model_without_a_corrector_uses_the_default_models(phantom):
    correction = Segmenter(load_model("luca"), "cpu").refine(cut_out(phantom[0])).click(TUMOUR_CENTRE_LPS_MM)
    assert correction.model_sha256 == load_model().sha256
    assert dice(correction.mask, phantom[1]) > 0.75


def test_all_back_ends_make_the_same_corrections(real_data):
    folder = real_data("crops/train/LUNG1-011.npz") / "crops/train"
    scan = read_ct(folder / "images/LUNG1-011.nii.gz")
    tumour = joined_mask(read_segments(folder / "labels/LUNG1-011.nii.gz"))
    by_torch, *others = (
        Segmenter(None, backend) for backend in (TorchBackend("cpu"), OnnxBackend(), OpenVinoBackend())
    )
    refinement = by_torch.refine(scan)
    for step in range(3):
        prompt = largest_slice(tumour) if step == 1 else deepest_error(refinement.mask, tumour)
        by_onnx, by_openvino = (each.correct(scan, refinement.mask, prompt, refinement.prompts).mask for each in others)
        refinement.apply(prompt)
        assert dice(by_onnx, refinement.mask) >= 0.999
        assert dice(by_openvino, refinement.mask) >= 0.99


def test_three_clicks_on_the_test_crops_do_no_worse_than_the_card_says(default_segmenter, real_data):
    folder, curves = real_data("crops/test/*") / "crops/test", []
    for image in sorted((folder / "images").iterdir()):
        scan, tumour = read_ct(image), joined_mask(read_segments(folder / "labels" / image.name))
        start = union([candidate.mask for candidate in default_segmenter.segment(scan).candidates], scan.ct.grid)
        curves.append(dice_by_clicks(default_segmenter, scan, start, tumour, 3))
    assert len(curves) == 60
    assert np.mean(curves, axis=0)[3] >= 0.825


def test_five_clicks_mend_the_missed_parts_of_a_large_tumour(default_segmenter, lung1_001):
    scan = read_ct(lung1_001)
    tumour = reference_mask(read_segments(next((lung1_001 / "rtstruct").iterdir()), scan), ["GTV-1"])
    start = max(default_segmenter.segment(scan).candidates, key=lambda candidate: candidate.confidence).mask
    assert dice_by_clicks(default_segmenter, scan, start, tumour, 5)[5] >= 0.895
