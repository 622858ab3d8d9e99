"""A reference stays on its CT, whatever transform that is put under."""

import sys

import pytest
import slicer
from driving import nodes
from scripted_batch import write_patient
from standin.scripted_model import GRID, LARGE, ball, small_chest

from LungCancerSegLib.analysis.contours import same_voxels

pytestmark = pytest.mark.slow

GTV = ball(LARGE, 9)


def put_under(user, node, transform):
    node.SetAndObserveTransformNodeID(transform.GetID() if transform else None)
    user.wait()


def dice(user):
    return user.rows("metrics")[0][1]


@pytest.fixture
def reference(reviewer, ct_node):
    node = nodes.add_reference(ct_node, GRID, {"GTV": GTV})
    reviewer.wait()
    reviewer.choose("reference", "Reference")
    return node


def test_it_follows_a_transform_that_is_set_changed_saved_and_removed(reviewer, ct_node, reference, tmp_path):
    right = dice(reviewer)
    for transform in (nodes.add_linear_transform(), nodes.add_warp()):
        put_under(reviewer, ct_node, transform)
        assert (dice(reviewer), reference.GetParentTransformNode()) == (right, transform)
    reviewer.choose("takeUp", "GTV")
    assert same_voxels(reviewer.opened.selected_entries[0].mask, GTV)
    reviewer.save_and_reopen(tmp_path / "case.mrb")
    put_under(reviewer, reviewer.opened.ct_node, None)
    assert (dice(reviewer), reviewer.opened.reference.node.GetParentTransformNode()) == (right, None)


def test_it_catches_up_when_it_is_chosen_or_copied(reviewer, ct_node, reference):
    right = dice(reviewer)
    for transform in (nodes.add_linear_transform(), None):
        reviewer.choose("reference", "None")
        put_under(reviewer, ct_node, transform)
        reviewer.choose("reference", "Reference")
        assert dice(reviewer) == right
    reviewer.choose("reference", "None")
    put_under(reviewer, ct_node, nodes.add_warp())
    assert reviewer.logic.references.take_up(reference, nodes.segment_id(reference, "GTV"))
    assert same_voxels(reviewer.opened.selected_entries[0].mask, GTV)


def test_a_place_that_the_user_gave_it_is_kept(reviewer, ct_node, reference):
    put_under(reviewer, ct_node, nodes.add_warp())
    for own in (None, nodes.add_linear_transform()):
        put_under(reviewer, reference, own)
        put_under(reviewer, ct_node, nodes.add_linear_transform())
        assert reference.GetParentTransformNode() is own


def test_one_of_another_volume_stays_there_when_the_ct_is_registered_to_it(reviewer, ct_node):
    other = nodes.add_volume(small_chest([(LARGE, 8, 0.9)]), "Other")
    nodes.file_under_patient(ct_node, "", other)
    node = nodes.add_reference(other, GRID, {"GTV": GTV})
    reviewer.logic.choose_ct(ct_node)
    assert reviewer.logic.compare_with(node, node.GetSegmentation().GetSegmentIDs())
    put_under(reviewer, ct_node, nodes.add_linear_transform())
    assert node.GetParentTransformNode() is None


def test_it_stays_under_a_transform_that_is_hardened_into_the_ct(reviewer, ct_node, reference):
    transform = nodes.add_linear_transform()
    put_under(reviewer, ct_node, transform)
    ct_node.HardenTransform()
    reviewer.wait()
    assert reviewer.logic.compare_with(reference, reference.GetSegmentation().GetSegmentIDs())
    assert reference.GetParentTransformNode() is transform


def test_it_is_not_put_under_the_correction_of_uneven_slices(user):
    kept = [0, *range(4, 24)]
    nodes.add_uneven_volume(small_chest().array[kept], GRID.to_lps([(k, 0, 0) for k in kept]))
    user.choose("ct", "Uneven")
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    assert user.logic.compare_with(node)
    assert node.GetParentTransformNode() is None


def test_a_script_finds_the_structure_set_and_it_follows_the_ct(order, tmp_path):
    write_patient(tmp_path, small_chest([(LARGE, 9, 0.9)]))
    logic, ct_node = sys.modules["LungCancerSeg"].LungCancerSegLogic(), nodes.add_dicom_files(tmp_path / "ct")
    try:
        logic.choose_ct(ct_node)
        logic.wait()
        (file,) = logic.current.structure_sets
        logic.references.open_files([file.path])
        logic.wait()
        (before,) = logic.current.reference.segments()
        ct_node.SetAndObserveTransformNodeID(nodes.add_linear_transform().GetID())
        (after,) = logic.current.reference.segments()
        assert same_voxels(before.mask, after.mask)
    finally:
        logic.close()
