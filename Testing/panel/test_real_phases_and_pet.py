"""A real 4D-CT and a real PET/CT, loaded by Slicer's own DICOM module, with the real model."""

import json

import numpy as np
import pydicom
import pytest
from driving.user import User

from LungCancerSegLib import Segmenter, find_envelope, find_phases
from LungCancerSegLib.analysis.metrics import dice
from LungCancerSegLib.files.contours.read_segments import read_segments
from LungCancerSegLib.files.ct import read_ct

pytestmark = pytest.mark.slow

POPI_TUMOUR_LPS_MM = (-87, 81, -9)


def test_popi_goes_from_its_dicom_folder_to_an_exported_igtv(real_slicer, real_data, tmp_path):
    popi = real_data("breathing/POPI*") / "breathing" / "POPI"
    for folder in sorted(popi.iterdir(), reverse=True):
        real_slicer.load_from_dicom_module(folder)
    user = User.at_panel(real_slicer)
    assert user.rows("phases")[0][1:] == [f"{percent}%" for percent in range(0, 100, 10)]
    user.click_in_table("phases", 0, column=1)
    user.click("run")
    assert user.opened.selected_entries[0].measurements.centre_lps_mm == pytest.approx(POPI_TUMOUR_LPS_MM, abs=8)
    for button in ("accept", "carry", "acceptAll"):
        user.click(button)
    centres = np.array([phase.centre_lps_mm for phase in user.logic.phases.track.phases])
    assert 6 < np.ptp(centres[:, 2]) < 15
    assert np.linalg.norm(centres - np.roll(centres, 1, axis=0), axis=1).max() < 6

    table = user.rows("phases")
    user.save_and_reopen(tmp_path / "popi.mrb")
    assert (user.rows("phases"), user.text("notice")) == (table, "")
    user.choose("planOn", "Phase 50%")
    user.click("withPhases")
    user.export(tmp_path)
    (folder,) = tmp_path.glob("LungCancerSeg-*")
    igtv, _gtv = read_segments(folder / "rtstruct.dcm", read_ct(popi / "50"))
    assert (igtv.name, igtv.roi_type, igtv.target) == ("IGTVp", "GTV", "IGTV")
    assert dice(igtv.mask, user.logic.candidates[0].mask) == pytest.approx(1)
    for file, series in zip(sorted(folder.glob("phases/*/rtstruct.dcm")), sorted(popi.iterdir()), strict=True):
        study = pydicom.dcmread(file).ReferencedFrameOfReferenceSequence[0].RTReferencedStudySequence[0]
        image = pydicom.dcmread(next(series.iterdir()))
        assert study.RTReferencedSeriesSequence[0].SeriesInstanceUID == image.SeriesInstanceUID


@pytest.mark.parametrize("form", ["MultiVolume", "sequence"])
def test_popi_in_one_series_or_with_cine_times_gives_the_path_of_itv(real_slicer, real_data, tmp_path, form):
    popi = real_data("breathing/POPI*") / "breathing" / "POPI"
    (tmp_path / "ct").mkdir()
    for number, folder in enumerate(sorted(popi.iterdir())):
        for k, image in enumerate(map(pydicom.dcmread, sorted(folder.iterdir()))):
            if form == "MultiVolume":
                image.SeriesInstanceUID, image.SeriesDescription, image.TriggerTime = "2.25.7", "4D", 400 * number
            else:
                image.AcquisitionTime = f"14{k // 4:02}0{(number + 3 * (k // 4)) % 10}"
            image.save_as(tmp_path / "ct" / f"{number}-{k}.dcm")
    real_slicer.load_4d_from_dicom_module(tmp_path / "ct", form)
    user = User.at_panel(real_slicer)
    for button in ("readPhases", "run", "accept", "carry"):
        user.click(button)
    breathing = find_phases(popi)
    user.logic.phases.show("0%")
    envelope = find_envelope(breathing, user.logic.candidates[0].as_segment(), breathing.phases[0], Segmenter())
    centres = [[phase.centre_lps_mm for phase in each.phases] for each in (user.logic.phases.track, envelope.motion)]
    assert np.array(centres[0]) == pytest.approx(np.array(centres[1]), abs=0.01)


def test_a_real_pet_gives_the_command_lines_suv_and_limits_a_contour(real_slicer, real_data, tmp_path):
    patient = real_data("pet/*") / "pet" / "STS_001"
    ct_node = real_slicer.load_from_dicom_module(patient / "CT")
    user = User.at_panel(real_slicer)
    user.logic.references.open_files([patient / "CT-RTSTRUCT" / "RS.dcm"])
    user.wait()
    user.logic.references.take_up(user.opened.reference.node, "Segment_1")
    real_slicer.load_from_dicom_module(patient / "PT")
    user.wait()
    assert (user.logic.ct_node, user.logic.pet.is_shown) == (ct_node, True)
    whole = user.logic.candidates[0]
    uptake = user.opened.pet.uptake(whole.mask)
    assert (uptake.suv_max, uptake.suv_mean) == pytest.approx((7.91, 2.55), abs=0.01)
    user.click("limit")
    user.click("accept")
    user.export(tmp_path)
    (limited,) = json.loads(next(tmp_path.glob("*/review.json")).read_text())["candidates"]
    assert limited["volume_cm3"] < whole.measurements.volume_cm3 / 2
    assert (limited["suv_max"], limited["suv_mean"] > 0.4 * uptake.suv_max) == (pytest.approx(uptake.suv_max), True)
