"""A careless prompt is held back, or changes only what it can have meant."""

import numpy as np
import pytest
from shapes import ball, save, voxel_centres

from LungCancerSegLib import HeldBack, InputError, read_ct, read_segments
from LungCancerSegLib.analysis.contours import same_voxels
from LungCancerSegLib.analysis.measurements import volume_cm3
from LungCancerSegLib.analysis.metrics import dice
from LungCancerSegLib.analysis.tidying import crumbs_and_pinholes
from LungCancerSegLib.cli.main import main
from LungCancerSegLib.files.contours.labelmaps import write_seg_nrrd
from LungCancerSegLib.files.contours.read_segments import joined_mask
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.pipeline.simulated_user import largest_slice

GRID = Grid.axial((31, 81, 121), (2, 1, 1), (-60, -40, -30))
X, Y, Z = np.moveaxis(voxel_centres(GRID), -1, 0)
TUMOUR = ball(GRID, (0, 0, 0), 12)
LUNG_HU, TISSUE_HU, FAT_HU, BONE_HU = -850, 40, -90, 700


def ct_of(*parts, grid=GRID, background=LUNG_HU):
    """Each part is a mask and its HU. Later ones cover earlier ones."""
    hu = np.full(grid.shape, background, np.int16)
    for where, value in parts:
        hu[where] = value
    return Volume(hu, grid)


def on_grid(mask, grid=GRID):
    return resample(mask, grid, "nearest").array


OTHER = ball(GRID, (45, 0, 0), 6)
TWO_LESIONS = ct_of((TUMOUR.array | OTHER.array, TISSUE_HU))


@pytest.mark.parametrize(
    ("other", "point", "include", "reason"),
    [
        (OTHER, (45, 0, 0), True, "33 mm from the contour, and would add 0.9 cm³"),
        (ball(GRID, (25, 0, 0), 9), (25, 0, 0), True, "lies apart from the contour"),
        (OTHER, (0, 0, 0), False, "most of the contour"),
    ],
)
def test_a_slip_changes_nothing_until_it_is_confirmed(answering, other, point, include, reason):
    ct = ct_of((TUMOUR.array | other.array, TISSUE_HU))
    refinement = answering("soft tissue" if include else "nothing").refine(ct, TUMOUR)
    with pytest.raises(HeldBack, match=reason):
        refinement.click(point, include)
    assert (refinement.prompts, same_voxels(refinement.mask, TUMOUR)) == ((), True)
    refinement.click(point, include, confirmed=True)
    assert on_grid(refinement.mask)[*GRID.to_index(point).round().astype(int)] == include


def test_a_missed_part_is_added_at_once(answering):
    start = TUMOUR.with_array(TUMOUR.array & (X < 3))
    assert dice(answering("soft tissue").refine(TWO_LESIONS, start).click((7, 0, 0)).mask, TUMOUR) > 0.95


def test_a_first_click_that_would_run_across_fat_is_held_back(answering):
    neck = ct_of((ball(GRID, (0, 0, 0), 6).array, TISSUE_HU), (X < -50, -1000), background=FAT_HU)
    with pytest.raises(HeldBack, match="across fat or bone"):
        answering("everything").refine(neck).click((0, 0, 0))


def test_nothing_grows_into_a_rib_or_through_it(answering):
    rib = (X >= 18) & (X <= 22) & (np.abs(Z) < 25)
    ct = ct_of((TUMOUR.array | ((X > 10) & (X < 30)), TISSUE_HU), (rib, BONE_HU))
    grown = on_grid(answering("soft tissue").refine(ct, TUMOUR).click((14, 0, 0), confirmed=True).mask)
    assert grown[(X == 15) & (np.abs(Y) < 5) & (Z == 0)].all()
    assert not grown[(X >= 19) & (np.abs(Z) < 10)].any()


def test_bone_that_is_pointed_at_is_included_and_so_is_a_calcification(answering):
    speck = ball(GRID, (7, 0, 0), 2.5).array
    ct = ct_of((TUMOUR.array, TISSUE_HU), (speck, BONE_HU), ((X >= 13) & (X <= 18), BONE_HU))
    refinement = answering("soft tissue").refine(ct, TUMOUR.with_array(TUMOUR.array & (X < 2)))
    assert on_grid(refinement.click((4, 5, 0)).mask)[speck].all()
    assert on_grid(refinement.click((15, 0, 0), confirmed=True).mask)[(X == 15) & (np.abs(Y) < 5) & (Z == 0)].all()


def test_nothing_grows_out_of_the_body(answering):
    grid = Grid.axial((15, 150, 180), (3, 2, 2), (-180, -150, -21))
    x, y, _ = np.moveaxis(voxel_centres(grid), -1, 0)
    body = (x / 150) ** 2 + (y / 110) ** 2 <= 1
    ct, start = ct_of((body, TISSUE_HU), grid=grid, background=-1000), ball(grid, (130, 0, 0), 8)
    grown = on_grid(answering("everything").refine(ct, start).click((142, 0, 0), confirmed=True).mask, grid)
    assert grown.sum() > 2 * start.array.sum()
    assert not grown[(x / 154) ** 2 + (y / 114) ** 2 > 1].any()


@pytest.mark.parametrize("answer", ["no change", "nothing"])
def test_excluding_air_follows_a_cavity_and_keeps_its_wall(answering, answer):
    mass, cavity = ball(GRID, (0, 0, 0), 22), (X / 15) ** 2 + (Y / 5) ** 2 + (Z / 7) ** 2 <= 1
    ct = ct_of((mass.array, TISSUE_HU), (cavity, -950))
    left = answering(answer).refine(ct, mass).click((3, 0, 0), include=False).mask
    assert dice(mass.with_array(mass.array & ~on_grid(left)), mass.with_array(cavity)) > 0.85


def test_a_slightly_tight_slice_takes_little_from_the_other_slices(answering):
    after = on_grid(
        answering("nothing").refine(TWO_LESIONS, TUMOUR).apply(largest_slice(ball(GRID, (0, 0, 0), 10))).mask
    )
    assert after[Z == 0].sum() < 0.8 * TUMOUR.array[Z == 0].sum()
    assert after[np.abs(Z) > 2].sum() > 0.8 * TUMOUR.array[np.abs(Z) > 2].sum()


def test_a_noisy_answer_leaves_no_crumbs(answering):
    after = answering("noise").refine(TWO_LESIONS, TUMOUR).click((13, 0, 0), confirmed=True).mask
    assert crumbs_and_pinholes(after) <= 1


@pytest.mark.slow
def test_the_command_holds_back_the_same_slip_and_writes_nothing(tmp_path, capsys):
    ct, start, out = save(TWO_LESIONS, tmp_path / "ct.nii"), tmp_path / "start.seg.nrrd", tmp_path / "new.seg.nrrd"
    write_seg_nrrd(start, [Segment("GTVp", TUMOUR)], read_ct(ct))
    words = [*map(str, ["refine", ct, "--start", start, "--include", 45, 0, 0, "-o", out, "--device", "cpu"])]
    assert main(words) == 2
    assert "33 mm from the contour" in (message := capsys.readouterr().err)
    assert ("--confirm" in message, out.exists()) == (True, False)
    assert main([*words, "--confirm"]) == 0
    assert volume_cm3(joined_mask(read_segments(out))) > volume_cm3(TUMOUR)


def test_a_prompt_that_changes_nothing_leaves_the_contour_as_its_maker_drew_it(answering):
    start = Segment("GTVp", TUMOUR)
    refinement = answering("no change").refine(TWO_LESIONS, start)
    refinement.click((0, 0, 0))
    assert refinement.segment.provenance == start.provenance
    refinement.click((14, 0, 0))
    assert refinement.segment.provenance != start.provenance


def test_a_first_click_that_outlines_as_much_as_a_liver_is_held_back(answering):
    grid = Grid.axial((50, 80, 80), (3, 2, 2), (-80, -80, -75))
    with pytest.raises(HeldBack, match="may be an organ"):
        answering("soft tissue").refine(ct_of((ball(grid, (0, 0, 0), 50).array, TISSUE_HU), grid=grid)).click((0, 0, 0))


def test_a_drawn_slice_that_would_remove_most_of_the_contour_is_held_back(answering):
    mass = ball(GRID, (0, 0, 0), 22)
    with pytest.raises(HeldBack, match="most of the contour"):
        answering("nothing").refine(ct_of((mass.array, TISSUE_HU)), mass).apply(largest_slice(ball(GRID, (0, 0, 0), 4)))


@pytest.mark.parametrize("marrow_hu", [BONE_HU, TISSUE_HU])
def test_a_click_on_a_rib_is_held_back_however_large_the_tumour(answering, marrow_hu):
    mass, rib, marrow = ball(GRID, (0, 0, 0), 22), ball(GRID, (27, 0, 0), 7), ball(GRID, (27, 0, 0), 4)
    ct = ct_of((mass.array, TISSUE_HU), (rib.array, BONE_HU), (marrow.array, marrow_hu))
    with pytest.raises(HeldBack, match="in bone"):
        answering("soft tissue").refine(ct, mass).click((27, 0, 0))


def test_no_lymph_node_is_outlined_in_air(answering):
    with pytest.raises(InputError, match="lies in air"):
        answering("everything").refine(TWO_LESIONS, node=True).click((25, 0, 0), confirmed=True)


def test_excluding_a_small_airway_in_a_large_mass_keeps_the_tissue(answering):
    mass, airway = ball(GRID, (0, 0, 0), 28), np.hypot(X - 10, Y) <= 1.5
    left = answering("nothing").refine(ct_of((mass.array, TISSUE_HU), (airway, -700)), mass).click((10, 0, 0), False)
    assert volume_cm3(left.mask) > 0.95 * volume_cm3(mass)
