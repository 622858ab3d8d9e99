"""A real patient, the real model and real clicks."""

import json

import numpy as np
import pytest
import slicer
from driving import hosts, nodes
from driving.user import User

from LungCancerSegLib.analysis.contours import same_voxels
from LungCancerSegLib.analysis.measurements import inner_point_lps_mm
from LungCancerSegLib.analysis.metrics import dice
from LungCancerSegLib.cli.main import main
from LungCancerSegLib.files.contours.read_segments import read_segments
from LungCancerSegLib.files.ct import read_ct
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.networks.model import load_model

pytestmark = pytest.mark.slow


@pytest.mark.long
def test_whole_case(application, lung1_001, tmp_path):
    scan = read_ct(lung1_001 / "ct")
    gtv = next(s for s in read_segments(next((lung1_001 / "rtstruct").iterdir()), scan) if s.name == "GTV-1")
    ct_node = application.load_from_dicom_module(lung1_001 / "ct")
    nodes.add_reference(ct_node, scan.ct.grid, {"GTV-1": gtv.mask})
    user = User.at_panel(application)

    user.click("run")
    if not hosts.IN_SLICER:  # the command line needs packages that Slicer lacks
        assert main(["segment", str(lung1_001 / "ct"), "-o", str(tmp_path / "segmented")]) == 0
        from_command_line = read_segments(tmp_path / "segmented" / "candidates.seg.nrrd")
        for entry, candidate in zip(user.opened.listing.listed, from_command_line, strict=True):
            assert same_voxels(entry.mask, candidate.mask)
    assert set(user.states().values()) == {"pending"}
    assert ct_node.GetDisplayNode().GetLevel() == -600
    tumour = max(user.opened.listing.listed, key=lambda entry: dice(entry.mask, gtv.mask))
    opacity = next(entry for entry in user.opened.listing.listed if entry.measurements.side == "right")
    assert opacity.measurements.centre_lps_mm[2] > tumour.measurements.centre_lps_mm[2]

    user.click_row(tumour.title)
    user.click("accept")
    user.click_row(opacity.title)
    user.click("reject")
    user.click_row("GTVp")
    user.slide(+1)
    tightened = user.opened.selected_entries[0]
    assert tightened.state == "pending"
    assert 0 < tightened.measurements.volume_cm3 < tumour.measurements.volume_cm3

    user.click("pick")
    user.click_in_slice(nodes.ras(inner_point_lps_mm(opacity.mask)))
    added = user.opened.selected_entries[0]
    assert (user.opened.listing.origin(added), added.measurements.side) == ("click", "right")
    user.click("otherRole")
    user.click("accept")

    user.click_row("GTVp draft")
    user.click("edit")
    leak = tightened.mask.array.copy()
    leak[2:] = False
    user.paint(Volume(leak, tightened.mask.grid), erase=True)
    user.return_to_panel()
    user.click("accept")
    edited = nodes.voxels(user.opened.segmentation_node, "GTVp", ct_node)
    assert edited.sum() == tightened.mask.array.sum() - leak.sum()

    user.choose("reference", "Reference")
    scores = {label: columns for label, *columns in user.rows("metrics")}
    assert float(scores["Reference volume"][1].split()[0]) == pytest.approx(156.3, rel=0.01)
    assert user.score(list(user.states()).index("GTVp"), "Dice") > 0.5
    before = user.rows(), user.rows("metrics")

    ct_node.AddDefaultStorageNode()
    ct_node.GetStorageNode().SetUseCompression(False)
    user.save_and_reopen(tmp_path / "case.mrb")
    assert (user.rows(), user.rows("metrics")) == before
    assert np.array_equal(nodes.voxels(user.opened.segmentation_node, "GTVp", user.opened.ct_node), edited)

    assert user.text("patient") == "ID LUNG1-001"
    user.export(tmp_path)
    (folder,) = tmp_path.glob("LungCancerSeg-*")
    accepted = {entry.name: entry.mask for entry in user.opened.listing.in_state("accepted")}
    theirs = {each.name: each.mask for each in read_segments(next((lung1_001 / "rtstruct").iterdir()), scan)}
    assert accepted.keys() == {"GTVp", "GTV1"}
    for file, masks in (("accepted.seg.nrrd", accepted), ("rtstruct.dcm", theirs | accepted)):
        segments = read_segments(folder / file, scan)
        assert {segment.name for segment in segments} == masks.keys()
        assert all(same_voxels(segment.mask, masks[segment.name]) for segment in segments)
    record = json.loads((folder / "review.json").read_text())
    assert (record["runs"][0]["image_sha256"], record["runs"][0]["model_sha256"]) == (
        scan.ct.sha256(),
        load_model().sha256,
    )
    primary = next(candidate for candidate in record["candidates"] if candidate["name"] == "GTVp")
    assert primary["volume_before_edits_cm3"] == pytest.approx(tumour.measurements.volume_cm3, rel=1e-4)
    assert "LUNG1-001" not in (folder / "report.html").read_text()


def test_load_sample_brings_the_ct_and_its_hidden_contour(application, lung1_001):
    nodes.cache_sample(lung1_001, application.cache_folder)
    user = User.at_panel(application)
    user.click("sample")
    assert "CC BY-NC" in user.text("notice")
    assert user.can_use("run")
    clinical = slicer.util.getNode("LUNG1-001 clinical")
    assert not clinical.GetDisplayVisibility()
    inside = nodes.voxels(clinical, "GTV-1", user.opened.ct_node)
    assert inside.sum() * np.prod(user.opened.ct_node.GetSpacing()) / 1000 == pytest.approx(156.3, rel=0.01)
    assert np.median(slicer.util.arrayFromVolume(user.opened.ct_node)[inside]) > -100
