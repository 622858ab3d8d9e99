"""A PET beside the CT under review."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import slicer
import vtk
from driving import nodes
from driving.user import User
from standin import scripted_breath
from standin.scripted_model import LARGE, small_chest
from synthetic_dicom import write_ct
from synthetic_pet import bq_ml, hot_spot, write_pet

from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.volume import Volume

pytestmark = pytest.mark.slow

FRAME = "1.2.3.4"
PET_GRID = Grid.axial((19, 27, 31), (4, 4, 4), np.subtract(LARGE, (80, 52, 28)))
SUV = hot_spot(PET_GRID, LARGE, 6, peak=12, background=1)


@pytest.fixture
def reviewer(application, order, tmp_path):
    nodes.add_dicom_files(write_ct(tmp_path / "ct", small_chest(), FrameOfReferenceUID=FRAME))
    user = User.at_panel(application)
    user.click("run")
    return user


def load(user, folder, suv=SUV, **attributes):
    """Slicer turns the views to whatever it loads."""
    node = nodes.add_dicom_files(write_pet(folder, suv, **{"FrameOfReferenceUID": FRAME} | attributes))
    node.SetName("PET")
    slicer.util.setSliceViewerLayers(background=node, foreground=None)
    user.wait()
    return node


def suvs_max(user):
    return [suv for row in range(len(user.rows())) if (suv := user.score(row, "SUVmax"))]


def suv_mean(user):
    return float(user.text("uptake").splitlines()[0].split()[-1])


def overlaid():
    node_id = slicer.util.getNode("vtkMRMLSliceCompositeNodeGreen").GetForegroundVolumeID()
    return slicer.mrmlScene.GetNodeByID(node_id) if node_id else None


def shift(node, ras_mm):
    transform = vtk.vtkTransform()
    transform.Translate(*ras_mm)
    parent = node.GetParentTransformNode() or slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    parent.SetMatrixTransformToParent(transform.GetMatrix())
    node.SetAndObserveTransformNodeID(parent.GetID())


def test_a_pet_is_overlaid_limits_a_contour_and_is_saved_and_exported_with_the_review(reviewer, tmp_path):
    ct, before = reviewer.logic.ct_node, [row[:4] for row in reviewer.rows()]
    assert not reviewer.widget("showPet").visible
    pet = load(reviewer, tmp_path / "pet")
    assert (reviewer.logic.ct_node, nodes.in_axial_view(), overlaid()) == (ct, ct, pet)
    assert ([row[:4] for row in reviewer.rows()], suvs_max(reviewer)) == (before, [12, 1])
    reviewer.click("showPet")
    assert overlaid() is None
    reviewer.click("showPet")
    unlimited_mean, unlimited = suv_mean(reviewer), reviewer.rows()
    reviewer.click("clickTool")
    reviewer.click("limit")
    limited, radius_mm = reviewer.rows(), 6 * np.sqrt(-2 * np.log((0.4 * 12 - 1) / 11))
    assert float(limited[0][2].split()[0]) == pytest.approx(4 / 3 * np.pi * radius_mm**3 / 1000, rel=0.08)
    assert suv_mean(reviewer) > unlimited_mean
    reviewer.click("undo")
    assert reviewer.rows() == unlimited
    reviewer.click("redo")

    shutil.rmtree(tmp_path / "pet")
    reviewer.save_and_reopen(tmp_path / "scene.mrb")
    assert (reviewer.rows(), overlaid().GetName()) == (limited, "PET")
    reviewer.click("clickTool")
    reviewer.click_in_slice(nodes.ras(np.add(LARGE, (7.5, 0, 0))))
    assert (reviewer.rows(), reviewer.logic.candidates[0].prompt_count) == (limited, 2)
    reviewer.click("accept")
    reviewer.logic.export(tmp_path / "out", acknowledged=None)
    reviewer.wait()
    folder = Path(reviewer.opened.export_folder)
    summary = json.loads((folder / "review.json").read_text("utf-8"))
    accepted = summary["candidates"][0]
    assert (summary["pet"]["alignment"], accepted["suv_max"]) == ("same_frame", pytest.approx(12, abs=0.001))
    assert (accepted["prompts"][0]["kind"], accepted["prompts"][0]["percent"]) == ("uptake_limit", 40)
    assert "limited to 40 % of SUVmax 12.00" in (folder / "report.html").read_text("utf-8")


def test_a_pet_in_another_frame_needs_a_transform_and_then_follows_it(reviewer, tmp_path):
    away = Grid.axial(PET_GRID.shape, (4, 4, 4), PET_GRID.affine[:3, 3] + (0, 0, 200))
    pet = load(reviewer, tmp_path / "pet", Volume(SUV.array, away), FrameOfReferenceUID="1.2.3.5")
    assert (nodes.in_axial_view(), overlaid(), suvs_max(reviewer)) == (reviewer.logic.ct_node, None, [])
    assert "another frame of reference" in reviewer.text("petStatus")
    shift(pet, (0, 0, -100))
    reviewer.wait()
    assert (overlaid(), "outside the PET" in reviewer.text("petStatus")) == (pet, True)
    shift(pet, (0, 0, -200))
    reviewer.wait()
    assert (suvs_max(reviewer), reviewer.text("petStatus")) == ([12, 1], "")
    pet.HardenTransform()
    reviewer.wait()
    assert (overlaid(), suvs_max(reviewer)) == (pet, [12, 1])
    reviewer.logic.choose_ct(nodes.add_dicom_files(write_ct(tmp_path / "later", small_chest([(LARGE, 7, 0.9)]))))
    reviewer.wait()
    assert (overlaid(), "align it with this CT?" in reviewer.text("petStatus")) == (None, True)
    reviewer.click("confirmPet")
    assert overlaid() is pet


@pytest.mark.parametrize("is_dicom", [True, False])
def test_a_pet_goes_with_every_phase_of_a_4d_ct_and_with_its_average(application, order, tmp_path, is_dicom):
    phases = []
    for number, (ct, label) in enumerate(zip(scripted_breath.phases(4), scripted_breath.labels(4), strict=True)):
        folder = write_ct(tmp_path / str(number), ct, FrameOfReferenceUID=FRAME, SeriesDescription=f"Gated, {label}")
        phases.append(nodes.add_dicom_files(folder))
        phases[-1].SetName(f"Gated, {label}")
    user = User.at_panel(application)
    user.logic.choose_ct(phases[0])
    pet = load(user, tmp_path / "pet") if is_dicom else nodes.add_volume(SUV, "Uptake")
    for button in ("run", *["confirmPet"] * (not is_dicom), "accept", "carry"):
        user.click(button)
    assert (nodes.in_axial_view().GetName(), overlaid(), suvs_max(user)) == ("Average (computed)", pet, [12])
    user.logic.phases.show("50%")
    user.wait()
    assert (nodes.in_axial_view(), overlaid(), user.can_use("limit")) == (phases[2], pet, True)


def test_a_warped_pet_is_measured_where_it_is_seen(reviewer, tmp_path):
    warp = nodes.add_warp()
    source = nodes.ras(warp.GetTransformFromParent().TransformPoint(nodes.ras(LARGE)))
    spot = hot_spot(Grid.axial((21, 21, 21), (4, 4, 4), np.subtract(source, 40)), source, 3, peak=12, background=1)
    pet = load(reviewer, tmp_path / "pet", spot)
    assert suvs_max(reviewer)[0] < 6
    pet.SetAndObserveTransformNodeID(warp.GetID())
    reviewer.wait()
    assert suvs_max(reviewer)[0] == 12


def test_the_suv_is_the_same_whatever_units_the_loader_chose_and_is_refused_for_other_voxels(reviewer, tmp_path):
    pet = load(reviewer, tmp_path / "pet")
    lean_suv = slicer.util.arrayFromVolume(pet) / bq_ml() * 0.8
    slicer.util.updateVolumeFromArray(pet, lean_suv.astype(np.float32))
    reviewer.wait()
    assert suvs_max(reviewer) == [12, 1]
    slicer.util.updateVolumeFromArray(pet, np.roll(lean_suv, 1, axis=2).astype(np.float32))
    reviewer.wait()
    assert (suvs_max(reviewer), "no longer those of its DICOM files" in reviewer.text("petStatus")) == ([], True)


def test_of_several_pets_the_one_that_has_suv_is_taken_and_the_others_say_what_is_wrong(reviewer, tmp_path):
    stranger = load(reviewer, tmp_path / "stranger", PatientID="P-18")
    shift(stranger, (0, 0, 1))
    stranger.SetName("Stranger")
    reviewer.wait()
    assert (overlaid(), "another patient ID" in reviewer.text("petStatus")) == (None, True)
    load(reviewer, tmp_path / "unweighed", PatientWeight=None).SetName("Unweighed")
    assert ("no Patient's Weight" in reviewer.text("petStatus"), reviewer.can_use("limit")) == (True, False)
    pet = load(reviewer, tmp_path / "pet")
    assert (overlaid(), suvs_max(reviewer)) == (pet, [12, 1])
    reviewer.choose("petChoice", "Stranger")
    assert (overlaid(), suvs_max(reviewer)) == (None, [])


def test_a_volume_file_is_used_only_on_the_users_word(reviewer):
    ct, activity = reviewer.logic.ct_node, nodes.add_volume(SUV.with_array(SUV.array * np.float32(bq_ml())), "Activity")
    reviewer.wait()
    reviewer.click("confirmPet")
    assert "they are not SUV" in reviewer.logic.notice.text
    slicer.mrmlScene.RemoveNode(activity)
    pet = nodes.add_volume(SUV, "Uptake")
    slicer.util.setSliceViewerLayers(background=pet)
    reviewer.wait()
    assert (reviewer.logic.ct_node, overlaid(), suvs_max(reviewer)) == (ct, None, [])
    reviewer.click("confirmPet")
    assert (overlaid(), suvs_max(reviewer)) == (pet, [12, 1])
    slicer.mrmlScene.RemoveNode(pet)
    reviewer.wait()
    assert (reviewer.widget("showPet").visible, suvs_max(reviewer)) == (False, [])


def test_a_pet_that_was_loaded_first_is_not_taken_for_the_ct(application, order, tmp_path):
    user = User.at_panel(application)
    pet = nodes.add_dicom_files(write_pet(tmp_path / "pet", SUV, FrameOfReferenceUID=FRAME))
    ct = nodes.add_dicom_files(write_ct(tmp_path / "ct", small_chest(), FrameOfReferenceUID=FRAME))
    slicer.util.setSliceViewerLayers(background=pet)
    user.wait()
    assert (user.logic.ct_node, nodes.in_axial_view(), overlaid()) == (ct, ct, pet)
