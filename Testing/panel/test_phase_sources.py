"""The panel takes a 4D-CT from its DICOM files, and refuses and warns as `itv` does."""

import shutil

import numpy as np
import pydicom
import pytest
import slicer
import synthetic_dicom
from driving import faults, nodes
from driving.user import User
from shapes import save
from standin import scripted_breath
from standin.scripted_model import GRID

from LungCancerSegLib import InputError, Volume, find_envelope, find_phases
from LungCancerSegLib.motion.projections import average_of
from LungCancerSegLib.review.export.checklist import segment_of

pytestmark = pytest.mark.slow

CTS, LABELS = scripted_breath.phases(4), scripted_breath.labels(4)
HEIGHTS_MM = [centre[2] for centre in scripted_breath.centres(4)]


def write(folder, *tags):
    """Each of `tags` gives attributes from the phase's and the slice's numbers. Slicer's database outlives a test."""
    root = pydicom.uid.generate_uid()[:50]
    for n, ct in enumerate(CTS):
        slices = synthetic_dicom.ct_slices(ct, FrameOfReferenceUID="1.2.3", StudyInstanceUID=f"{root}1.1")
        for k, image in enumerate(slices):
            image.update({keyword: value for each in tags for keyword, value in each(n, k).items()})
            image.SeriesInstanceUID = f"{root}1.{image.SeriesNumber + 1}"
        synthetic_dicom.save_all(slices, folder, f"{n}-")
    return folder


def in_comments(n, k):
    return {"ImageComments": LABELS[n]}


def by_trigger(n, k):
    return {"TriggerTime": 1000 * n}


def series_each(n, k):
    return {"SeriesNumber": 10 + n, "SeriesDescription": f"Gated, {LABELS[n]}"}


def cine(n, k):
    """Each couch position has four slices, and starts one phase later than the last."""
    return {"AcquisitionTime": f"12{k // 4:02}0{(n + k // 4) % 4}"}


def in_step(n, k):
    return {"AcquisitionTime": f"12{k // 4:02}0{n}"}


def carry(user):
    for button in ("run", "accept", "carry"):
        user.click(button)


def heights_mm(user):
    return [phase.centre_lps_mm[2] for phase in user.logic.phases.track.phases]


def at_volumes(application, cts):
    volumes = [nodes.add_volume(ct, name) for name, ct in cts.items()]
    user = User.at_panel(application)
    user.logic.choose_ct(volumes[0])
    user.wait()
    return user


def proxy():
    (browser,) = slicer.util.getNodesByClass("vtkMRMLSequenceBrowserNode")
    return browser.GetProxyNode(browser.GetMasterSequenceNode())


def stranger(seed):
    blocks = np.random.default_rng(seed).choice(np.int16([-800, 0]), (8, 16, 18))
    return Volume(blocks.repeat(3, 0).repeat(4, 1).repeat(4, 2), GRID)


@pytest.mark.parametrize(
    ("form", "tags", "labels"),
    [
        ("MultiVolume", [by_trigger], ["1", "2", "3", "4"]),
        ("MultiVolume", [by_trigger, in_comments], LABELS),
        ("sequence", [cine, in_comments], LABELS),
        ("sequence", [cine, series_each], LABELS),
        ("stack", [in_comments], LABELS),
    ],
)
@pytest.mark.long
def test_one_click_reads_the_true_phases_whatever_slicer_made_of_them(application, order, tmp_path, form, tags, labels):
    application.load_4d_from_dicom_module(write(tmp_path / "ct", *tags), form)
    user = User.at_panel(application)
    assert user.logic.phases.labels == []
    user.click("readPhases")
    assert (user.logic.phases.labels, user.widget("readPhases").visible) == (labels, False)
    assert np.array_equal(slicer.util.arrayFromVolume(nodes.in_axial_view()), CTS[0].array)
    carry(user)
    assert heights_mm(user) == pytest.approx(HEIGHTS_MM, abs=1.5)
    user.click("acceptAll")
    user.save_and_reopen(tmp_path / "scene.mrb")
    assert (user.logic.phases.labels, user.widget("readPhases").visible) == (labels, False)
    user.choose("planOn", f"Phase {labels[2]}")
    user.export(tmp_path)
    roi = pydicom.dcmread(next(tmp_path.glob("Lung*/rtstruct.dcm"))).ROIContourSequence[0]
    own = {pydicom.dcmread(file).SOPInstanceUID for file in tmp_path.glob("ct/2-*")}
    assert {contour.ContourImageSequence[0].ReferencedSOPInstanceUID for contour in roi.ContourSequence} <= own
    if form == "stack":  # Slicer cannot invert the transform that it gives to slices in one place
        assert all("InverseTransformPoint" in fault for fault in faults.take())


def test_a_frame_that_mixes_phases_is_not_searched(application, order, tmp_path):
    application.load_4d_from_dicom_module(write(tmp_path / "ct", cine, series_each), "sequence")
    user = User.at_panel(application)
    user.logic.choose_ct(proxy())
    user.click("run")
    assert (user.logic.candidates, "different breathing phases" in user.text("notice")) == ([], True)


def test_frames_with_just_their_phases_files_serve_until_those_are_gone(application, order, tmp_path):
    application.load_4d_from_dicom_module(write(tmp_path / "ct", in_step, series_each), "sequence")
    user = User.at_panel(application)
    user.logic.choose_ct(proxy())
    user.wait()
    assert (user.logic.phases.labels, user.widget("readPhases").visible) == (LABELS, False)
    shutil.rmtree(tmp_path / "ct")
    user.save_and_reopen(tmp_path / "scene.mrb")
    user.logic.choose_ct(proxy())
    assert (user.logic.phases.labels, "may mix the phases" in user.text("phaseFlags")) == ([], True)


def test_a_cine_scan_that_was_never_sorted_is_refused_as_by_itv(application, order, tmp_path):
    application.load_4d_from_dicom_module(write(tmp_path / "ct", cine), "sequence")
    user = User.at_panel(application)
    with pytest.raises(InputError) as refusal:
        find_phases(tmp_path / "ct")
    assert (user.logic.phases.labels, user.text("phaseFlags")) == ([], str(refusal.value))


def test_a_phase_that_was_read_and_then_deleted_is_missed(application, order, tmp_path):
    application.load_4d_from_dicom_module(write(tmp_path / "ct", by_trigger), "MultiVolume")
    user = User.at_panel(application)
    user.click("readPhases")
    slicer.mrmlScene.RemoveNode(slicer.util.getNode("4D-CT phase 3"))
    user.wait()
    assert user.text("phaseFlags") == "Missing phases: 3."


def test_separate_volumes_go_by_their_headers_and_not_by_their_names(application, order, tmp_path):
    write(tmp_path / "all", lambda n, k: {"SeriesNumber": 20 - n}, in_comments)
    for n, label in enumerate(reversed(LABELS)):
        (tmp_path / str(n)).mkdir()
        for file in tmp_path.glob(f"all/{n}-*"):
            file.rename(tmp_path / str(n) / file.name)
        application.load_from_dicom_module(tmp_path / str(n)).SetName(label)
    user = User.at_panel(application)
    assert [image.ct_node.GetName() for image in user.logic.phases.images] == LABELS[::-1]


@pytest.mark.parametrize("name", ["LUNG1-00{}", "Gated, {}0%"])
def test_five_patients_on_one_grid_are_no_phases(application, order, name):
    user = at_volumes(application, {name.format(2 * n): stranger(n) for n in range(5)})
    assert (user.logic.phases.labels, user.logic.phases.carry()) == ([], False)
    assert "do not show the same anatomy" in user.text("notice")


@pytest.mark.parametrize(
    ("cts", "kinds"),
    [
        ({"CT 0%": CTS[0], "CT 50%": CTS[2]}, ["few_phases"]),
        ({"CT 0%": CTS[0], "CT 10%": CTS[1], "CT 20%": CTS[2]}, ["missing_phases"]),
        (dict(zip(LABELS, [*CTS[:3], CTS[1]], strict=True)), ["same_phase"]),
        (dict(zip(LABELS, [ct.crop(np.s_[7:24, 0:64, 0:72]) for ct in CTS], strict=True)), ["at_scan_edge"]),
    ],
)
def test_the_igtv_has_the_warnings_that_itv_gives_it(application, order, tmp_path, cts, kinds):
    user = at_volumes(application, cts)
    carry(user)
    user.logic.phases.show("0%")
    breathing = find_phases(*(save(ct, tmp_path / f"{name}.nii") for name, ct in cts.items()))
    expected = find_envelope(breathing, user.logic.candidates[0].as_segment(), breathing.phases[0]).igtv.warnings
    user.save_and_reopen(tmp_path / "scene.mrb")
    planning = user.logic.phases.planning
    (igtv,) = (entry for entry in planning.listing.listed if entry.igtv_of)
    assert segment_of(igtv, planning.listing, planning.record).renamed("IGTVp").warnings == expected
    assert [warning.kind for warning in expected][:1] == kinds


def test_nothing_but_copies_gives_no_igtv(application, order):
    user = at_volumes(application, dict.fromkeys(LABELS, CTS[0]))
    carry(user)
    assert (user.opened.record.igtvs, "copies of one image" in user.text("notice")) == ([], True)


@pytest.mark.parametrize(
    ("average", "reason"),
    [
        (average_of(CTS), ""),
        (stranger(0), "it shows other anatomy"),
        (average_of(CTS).crop(np.s_[0:12, 0:64, 0:72]), "does not cover the IGTV"),
    ],
)
def test_the_igtv_goes_only_onto_an_average_that_fits(application, order, average, reason):
    user = at_volumes(application, dict(zip(LABELS, CTS, strict=True)) | {"Average": average})
    carry(user)
    assert (user.logic.ct_node.GetName(), reason in user.text("notice")) == (
        "Average (computed)" if reason else "Average",
        True,
    )
    if reason:
        user.choose("planOn", "Average")
        assert (user.logic.ct_node.GetName(), reason in user.text("notice")) == ("Average (computed)", True)
