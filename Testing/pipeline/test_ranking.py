"""Which findings are listed and what is said about them, with networks whose answers are known."""

import json
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from scipy import ndimage
from shapes import ball, voxel_centres

from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.networks.manifest import Verifier
from LungCancerSegLib.networks.model import load_model
from LungCancerSegLib.outputs.case_folder import read_result, write_result
from LungCancerSegLib.pipeline.segmenter import Segmenter
from LungCancerSegLib.review.review import Review

GRID = Grid.axial((40, 60, 80), (2, 1.5, 1.5), (-59.25, -44.25, -39))
LARGE, SMALL = (-25, 0, 0), (30, 0, 0)
MARK_HU = 120


class SeesTheMark:
    """Its networks outline what is about as dense as MARK_HU."""

    description, is_gpu = "CPU (scripted)", False

    def load(self, model, name):
        def logits(batch):
            marked = abs(batch[:, 1:2] - 0.4) < 0.15
            if name == "finder":  # the edge of a bone passes through that density too
                marked = ndimage.minimum_filter(marked, (1, 1, 2, 2, 2))
            return np.where(marked, 5, -20).astype("f")

        return logits


def segmenter(bias=5.0):
    """A candidate of 3 cm³ has the logit `bias`, and larger ones more."""
    model = load_model()
    recipe = msgspec.structs.replace(model.manifest.recipe, verifier=Verifier({"size": 3.0}, bias, 0.35, 0.02))
    manifest = msgspec.structs.replace(model.manifest, recipe=recipe, threshold=0.5)
    return Segmenter(replace(model, manifest=manifest), SeesTheMark())


def lung_with(*balls, lung_hu=-850):
    hu = np.full(GRID.shape, lung_hu, np.int16)
    hu[:, :8], hu[:, -4:] = -850, -100
    for centre, radius_mm, value in balls:
        hu[np.linalg.norm(voxel_centres(GRID) - centre, axis=-1) <= radius_mm] = value
    return Volume(hu, GRID)


def kinds(candidate):
    return [doubt.kind for doubt in candidate.doubts]


@pytest.fixture(scope="module")
def scan():
    return Scan(lung_with((LARGE, 14, MARK_HU), (SMALL, 6, MARK_HU)))


def test_an_unlikely_finding_is_listed_apart_and_can_be_taken_up(scan, tmp_path):
    write_result(tmp_path, scan, segmenter(bias=0).segment(scan))
    report = json.loads((tmp_path / "report.json").read_text())
    assert [[row["rank"] for row in report[key]] for key in ("candidates", "unlikely")] == [[1], [2]]
    odds = (report["unlikely"][0]["volume_cm3"] / 3) ** 3
    assert report["unlikely"][0]["confidence"] == pytest.approx(odds / (1 + odds), rel=0.1)  # tidying trims it

    review = Review(scan.ct)
    review.add_run(read_result(tmp_path))
    assert (len(review.listing.listed), len(review.listing.unlikely)) == (1, 1)
    entry = review.listed(review.list_unlikely(2))
    assert (entry.state, review.listing.unlikely) == ("pending", [])
    assert entry.measurements.centre_lps_mm == pytest.approx(SMALL, abs=1)
    review.add_run(read_result(tmp_path))
    assert (len(review.listing.listed), review.listing.unlikely) == (2, [])


@pytest.mark.parametrize(("bias", "listed"), [(-5.5, [["faint_finding"]]), (-12, [])])
def test_without_a_likely_finding_the_best_is_listed_with_a_warning_unless_it_is_hopeless(scan, bias, listed):
    result = segmenter(bias).segment(scan)
    assert ([kinds(candidate) for candidate in result.candidates], len(result.findings)) == (listed, 2)


def test_what_is_clicked_is_listed_however_unlikely(scan):
    (candidate,) = segmenter(bias=-12).segment_at(scan, SMALL).candidates
    assert candidate.confidence < 0.01


def test_metal_is_named_on_the_candidate_beside_it_alone():
    result = segmenter().segment(lung_with((LARGE, 14, MARK_HU), (SMALL, 9, MARK_HU), ((43, 0, 0), 2, 3071)))
    assert [kinds(candidate) for candidate in result.candidates] == [[], ["metal_nearby"]]
    assert "Candidate 2 lies near metal" in str(result.warnings[-1])


@pytest.mark.parametrize(("around_hu", "expected"), [(-850, []), (MARK_HU - 38, ["possible_leak"])])
def test_a_large_contour_in_tissue_of_its_own_density_may_leak_until_it_is_corrected(around_hu, expected):
    ct = lung_with(((0, 0, 0), 24, MARK_HU), lung_hu=around_hu)
    review = Review(ct)
    (key,) = review.add_run(segmenter().segment(ct))
    assert [doubt.kind for doubt in review.listing.doubts(review.listed(key))] == expected
    review.edit(key, ball(GRID, (0, 0, 0), 20))
    assert review.listing.doubts(review.listed(key)) == []


@pytest.mark.slow
def test_a_finding_outside_the_cavity_is_never_a_candidate(phantom):
    ct = phantom[0]
    hu = ct.array.copy()
    for centre, radius_mm in (((-78, 12, 22), 10), ((0, -45, -108), 30)):
        hu[np.linalg.norm(voxel_centres(ct.grid) - centre, axis=-1) <= radius_mm] = MARK_HU
    result = segmenter(bias=9).segment(ct.with_array(hu))
    assert [round(found.measurements.centre_lps_mm[2]) for found in result.candidates] == [22]
    assert [kinds(found)[0] for found in result.unlikely] == ["outside_chest"]
