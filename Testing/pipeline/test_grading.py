"""Contours that are drawn out beyond their cores, and their grades, with networks that read the brightness."""

import json
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from shapes import voxel_centres

from LungCancerSegLib.analysis.contours import overlaps
from LungCancerSegLib.analysis.tidying import crumbs_and_pinholes
from LungCancerSegLib.analysis.unsure import middle_lps_mm
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.networks.manifest import Grading
from LungCancerSegLib.networks.model import load_model
from LungCancerSegLib.outputs.case_folder import read_result, write_result
from LungCancerSegLib.pipeline.segmenter import Segmenter
from LungCancerSegLib.review.review import Review
from LungCancerSegLib.review.unsure import graded_candidate, unsure_stretches

GRID = Grid.axial((30, 60, 110), (2, 1, 1), (-54.5, -29.5, -29))
SHARP, HAZY, FAINT = (-35, 0, 0), (5, 0, 0), (42, 0, 0)
GRADING = Grading(bias=-8, weight=12, poor_below=0.72)


class ReadsTheBrightness:
    """Its probability rises from 0 at -900 HU to 1 at 100 HU."""

    description, is_gpu = "CPU (scripted)", False

    def load(self, model, name):
        def logits(batch):
            probability = ((batch[:, :1] * 712 - 312 + 900) / 1000).clip(1e-6, 1 - 1e-6)
            return np.log(probability / (1 - probability))

        return logits


def segmenter(threshold=0.33, grading=GRADING):
    model, change = load_model(), msgspec.structs.replace
    verifier = change(model.manifest.verifier, likely_chance=1e-9)
    recipe = change(model.manifest.recipe, core_threshold=0.5, grading=grading, verifier=verifier)
    manifest = change(model.manifest, recipe=recipe, threshold=threshold, most_noise_hu=None)
    return Segmenter(replace(model, manifest=manifest), ReadsTheBrightness())


@pytest.fixture(scope="module")
def scan():
    """A sharp ball with a pinhole, one that fades slowly towards the back, and a faint one."""
    points = voxel_centres(GRID)
    sharp, hazy, faint = (np.linalg.norm(points - centre, axis=-1) for centre in (SHARP, HAZY, FAINT))
    fading = (0.75 - 0.03 * points[..., 1].clip(min=0)) * (hazy < np.where(points[..., 1] > 0, 19, 9))
    probability = 0.99 * ((sharp < 10) & (sharp > 1.7)) + fading + 0.45 * (faint < 6)
    hu = (1000 * probability - 900).astype(np.int16)
    hu[:, :2] = -1000
    return Scan(Volume(hu, GRID))


@pytest.fixture(scope="module")
def result(scan):
    return segmenter().segment(scan)


def test_a_lower_threshold_widens_contours_but_finds_the_same_with_the_same_confidence(scan, result):
    tight, wide = (
        sorted(each.findings, key=lambda found: found.measurements.centre_lps_mm)
        for each in (segmenter(0.5).segment(scan), result)
    )
    assert len(tight) == 2
    assert [found.confidence for found in wide] == pytest.approx([found.confidence for found in tight], abs=1e-3)
    assert wide[1].measurements.volume_cm3 > 1.2 * tight[1].measurements.volume_cm3


def test_two_lesions_stay_apart_when_their_rims_meet(scan):
    one, other = (np.linalg.norm(voxel_centres(GRID) - (x, 0, 0), axis=-1) for x in (-12, 12))
    nearest = np.minimum(one, other + 1)
    hu = np.select([nearest < 10, nearest < 15], [50, -480], -900).astype(np.int16)
    hu[:, :2] = -1000
    ct = scan.ct.with_array(hu)
    large, small = segmenter().segment(ct).candidates
    assert [found.measurements.centre_lps_mm[0] for found in (large, small)] == pytest.approx([-12, 12], abs=1)
    assert not overlaps(large.mask, small.mask)
    (clicked,) = segmenter().segment_at(ct, (12, 0, 0)).candidates
    assert not overlaps(clicked.mask, large.mask)


def test_the_grades_reach_the_files_and_only_a_calibrated_model_has_them(scan, result, tmp_path):
    hazy, sharp = result.candidates
    assert (hazy.grade, sharp.grade) == ("poor", "good")
    assert hazy.expected_dice < 0.72 < 0.85 < sharp.expected_dice < 1
    write_result(tmp_path, scan, result)
    expected = [(found.expected_dice, found.grade) for found in result.candidates]
    rows = json.loads((tmp_path / "report.json").read_text())["candidates"]
    assert [(row["expected_dice"], row["grade"]) for row in rows] == expected
    assert [(found.expected_dice, found.grade) for found in read_result(tmp_path).candidates] == expected
    assert {(each.expected_dice, each.grade) for each in segmenter(grading=None).segment(scan).findings} == {
        (None,) * 2
    }


def test_a_stored_doubt_about_the_border_still_shows_until_a_correction(scan, result, tmp_path):
    doubts = (Caution("uncertain_border", "{subject} has an uncertain border."),)
    old = replace(result.candidates[0], expected_dice=None, grade=None, doubts=doubts)
    write_result(tmp_path, scan, replace(result, candidates=(old,)))
    review = Review(scan.ct)
    (key,) = review.add_run(read_result(tmp_path))
    assert [doubt.kind for doubt in review.listing.doubts(review.listed(key))] == ["uncertain_border"]
    review.edit(key, result.candidates[1].mask)
    assert review.listing.doubts(review.listed(key)) == []


def test_a_candidate_is_tidy_and_stays_so_under_the_slider(scan, result):
    review = Review(scan.ct)
    key = review.add_run(result)[1]
    assert crumbs_and_pinholes(review.listed(key).mask) == 0
    review.set_threshold(key, 80)
    assert crumbs_and_pinholes(review.listed(key).mask) == 0


def test_only_the_fading_side_is_unsure_until_it_is_corrected_or_decided(scan, result):
    review = Review(scan.ct)
    hazy, sharp = review.add_run(result)

    def places(key):
        return [middle_lps_mm(stretch) for stretch in unsure_stretches(review.listing, review.listed(key))]

    assert places(sharp) == []
    assert places(hazy)[0][1] > 10
    assert graded_candidate(review.listing, review.listed(hazy)) is result.candidates[0]
    mask = review.listed(hazy).mask
    review.edit(hazy, mask.with_array(mask.array & (voxel_centres(mask.grid)[..., 1] < 0)))
    assert (places(hazy), graded_candidate(review.listing, review.listed(hazy))) == ([], None)
    review.revert(hazy)
    assert places(hazy)
    review.accept(hazy)
    assert places(hazy) == []
