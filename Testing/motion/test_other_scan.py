"""Carrying a contour to a later CT."""

import json

import numpy as np
import pytest
from moving_tumour import ball, lung_with
from scipy.spatial.transform import Rotation
from shapes import cut_out, save
from synthetic_dicom import ct_slices, save_all

from LungCancerSegLib import Caution, Grid, InputError, Scan, Segment, carry_to_scan, compare, read_ct, read_segments
from LungCancerSegLib.cli.main import main
from LungCancerSegLib.imaging.phantom import TUMOUR_CENTRE_LPS_MM
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.motion.aligning import placed
from LungCancerSegLib.motion.carried import Carried, CarriedToScan
from LungCancerSegLib.outputs.carry_folder import write_carried

pytestmark = pytest.mark.slow

POSE = np.eye(4)
POSE[:3, :3], POSE[:3, 3] = Rotation.from_euler("yz", (3, 5), degrees=True).as_matrix(), (40, -150, 600)


def later(phantom, radius_mm):
    """With a round tumour, on another couch, lying the other way round, and without the lung's base."""
    ct, tumour = phantom
    distances = np.linalg.norm(
        ct.grid.to_lps(np.moveaxis(np.indices(ct.grid.shape), 0, -1)) - TUMOUR_CENTRE_LPS_MM, axis=-1
    )
    hu = np.where(resample(tumour, ct.grid, "nearest").array, np.int16(-840), ct.array)
    hu[distances < radius_mm] = 35
    scan = ct.with_array(hu).crop(np.s_[25:100, 0:176, 0:240]).oriented_like(Grid((1, 1, 1), -np.eye(4)))
    return placed(scan, POSE), placed(ct.with_array(distances < radius_mm), POSE)


@pytest.mark.parametrize("radius_mm", [9, 20])
def test_the_contour_follows_a_tumour_that_has_changed_size(phantom, default_segmenter, radius_mm):
    ct, truth = later(phantom, radius_mm)
    result = carry_to_scan(*phantom, ct, default_segmenter)
    assert compare(result.carried.mask, truth).dice > 0.85
    point = np.append(TUMOUR_CENTRE_LPS_MM, 1)
    assert np.linalg.norm((result.source_to_target_lps - POSE) @ point) < 3


def test_a_tumour_that_has_gone_gives_no_contour_and_says_so(phantom, default_segmenter):
    carried = carry_to_scan(*phantom, later(phantom, 0)[0], default_segmenter).carried
    assert (carried.mask.array.any(), [each.kind for each in carried.warnings]) == (False, ["nothing_there"])


def test_a_scan_that_shows_no_chest_is_refused(phantom):
    with pytest.raises(InputError, match="does not show a whole chest"):
        carry_to_scan(*phantom, cut_out(phantom[0]))


def test_a_scan_that_does_not_cover_the_tumour_is_refused(phantom):
    ct = phantom[0]
    top = round(ct.grid.to_index(TUMOUR_CENTRE_LPS_MM)[0]) + 8
    with pytest.raises(InputError, match="does not cover"):
        carry_to_scan(*phantom, ct.crop(np.s_[top:100, 0:176, 0:240]))


def test_another_patient_is_refused(real_data):
    folder = real_data("chests/train/*QIN-LSC-00[16]4*") / "chests/train"
    one, other = (read_ct(folder / f"images/QIN-LSC-00{number}.nii.gz") for number in (14, 64))
    (tumour,) = read_segments(folder / "labels/QIN-LSC-0014.nii.gz", one)
    with pytest.raises(InputError, match="same patient"):
        carry_to_scan(one.ct, tumour.mask, other.ct)


def test_the_command_reports_the_change_and_seals_the_contour_to_the_new_scan(phantom, tmp_path):
    old, mask, new = (save(each, tmp_path / f"{n}.nii") for n, each in enumerate([*phantom, later(phantom, 10)[0]]))
    assert main([*map(str, ("carry", new, "--from", old, "--start", mask, "-o", tmp_path / "out"))]) == 0
    report = json.loads((tmp_path / "out/report.json").read_text("utf-8"))
    assert report["volume_change_percent"] == pytest.approx(100 * (4.19 / 13.21 - 1), abs=8)
    assert report["after"]["diameter_mm"] == pytest.approx(20, abs=3)
    assert read_segments(tmp_path / "out/carried.seg.nrrd", read_ct(new))[0].provenance == "reworked"


def test_the_report_has_each_warning_once(tmp_path):
    source, target = (Scan(lung_with(centre)) for centre in ((0, 0, 0), (5, 0, 0)))
    gtv, of_scan, of_contour = Segment("GTV", ball((0, 0, 0), 6)), Caution("metal", "Metal."), Caution("no_edge", "No.")
    result = CarriedToScan(Carried(gtv.mask), np.eye(4), gtv, (of_contour,))
    assert write_carried(tmp_path, source, gtv, target, result, [of_scan]).warnings == ("Metal.", "No.")
    (tmp_path / "carried.seg.nrrd").write_text("edited")
    *own, kept = write_carried(tmp_path, source, gtv, target, result, [of_scan]).warnings
    assert (own, "is kept as" in kept) == (["Metal.", "No."], True)


@pytest.mark.parametrize(
    ("source_date", "order", "has_grown"),
    [("20240101", "earlier", True), ("20260101", "later", False), ("", None, True)],
)
def test_the_change_runs_forward_in_time(tmp_path, source_date, order, has_grown):
    source, target = (
        read_ct(save_all(ct_slices(lung_with((0, 0, 0)), SeriesDate=date, StudyDate=date), tmp_path / f"ct{date}"))
        for date in (source_date, "20250101")
    )
    result = CarriedToScan(Carried(ball((0, 0, 0), 9)), np.eye(4), Segment("GTV", ball((0, 0, 0), 9)), ())
    report = write_carried(tmp_path / "out", source, Segment("GTV", ball((0, 0, 0), 6)), target, result, ())
    assert (report.source_scan, report.volume_change_percent > 0, "(+" in str(report)) == (order, has_grown, has_grown)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("old.nii --from new.nii --start mask.nii", "Swap the two scans"),
        ("old.nii --from old.nii --start mask.nii", "the same scan"),
        ("new.nii --from old.nii --start out/carried.seg.nrrd", "is the input"),
    ],
)
def test_mixed_up_arguments_are_refused(tmp_path, monkeypatch, capsys, words, cause):
    monkeypatch.chdir(tmp_path)
    moved = np.eye(4)
    moved[:3, 3] = 2, 2, 4
    for name, volume in (("old", lung_with(0)), ("new", placed(lung_with(0, seed=1), moved)), ("mask", ball(0))):
        save(volume, tmp_path / f"{name}.nii")
    assert main(["carry", *words.split(), "-o", "out"]) == 2
    assert cause in capsys.readouterr().err
