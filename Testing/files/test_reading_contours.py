import highdicom as hd
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.sr.coding import Code
from synthetic_dicom import GRID, ct_slices, phantom, rectangle, save, save_all, structure_set, tilted, turned, write_ct

from LungCancerSegLib.analysis.measurements import volume_cm3
from LungCancerSegLib.analysis.metrics import dice
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contours.read_segments import read_segments, reference_mask
from LungCancerSegLib.files.ct import Scan, read_ct
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.resample import resample

ROWS, COLUMNS = (8, 20), (30, 50)


def block(numbers, rows=ROWS, columns=COLUMNS, grid=GRID):
    array = np.zeros(grid.shape, bool)
    array[list(numbers), slice(*rows), slice(*columns)] = True
    return array


def outlines(numbers, rows=ROWS, columns=COLUMNS, grid=GRID):
    return [rectangle(grid, number, rows, columns) for number in numbers]


@pytest.fixture
def slices():
    return ct_slices(phantom())


@pytest.fixture
def read(tmp_path):
    """Saves slices and contours, and returns each segment on the whole phantom grid, with the warnings."""

    def run(slices, contours, grid=GRID):
        warnings = []
        scan = read_ct(save_all(slices, tmp_path / "ct"))
        segments = read_segments(save(contours, tmp_path / "contours"), scan, warnings.append)
        return {segment.name: resample(segment.mask, grid, "nearest").array for segment in segments}, warnings

    return run


@pytest.mark.slow
class TestRealStructureSets:
    def test_the_gtv_of_a_planning_ct_has_its_known_volume(self, lung1_001):
        segments = read_segments(lung1_001 / "rtstruct", read_ct(lung1_001))
        assert [segment.name for segment in segments] == ["GTV-1", "Spinal-Cord", "Lung-Left", "Lung-Right"]
        assert volume_cm3(segments[0].mask) == pytest.approx(156.3, rel=0.01)

    @pytest.mark.parametrize("ct", ["ct", "nifti/phantom.nii.gz"])
    def test_the_ibsi_phantom_matches_its_published_mask(self, real_data, ct):
        folder = real_data("dicom/IBSI-CT-phantom*") / "dicom" / "IBSI-CT-phantom"
        ours = reference_mask(read_segments(folder / "rtstruct", read_ct(folder / ct)))
        assert dice(ours, reference_mask(read_segments(folder / "nifti" / "mask.nii.gz"))) > 0.9999


class TestStructureSets:
    @pytest.mark.parametrize("grid", [GRID, turned(GRID, 5), turned(GRID, 180, "y"), tilted(GRID, 15)])
    def test_contours_are_filled_in_the_images_own_planes(self, read, grid):
        slices = ct_slices(phantom(grid))
        masks, warnings = read(slices, structure_set(slices, {"GTV": outlines([0, 1, 2, 11], grid=grid)}), grid)
        assert np.array_equal(masks["GTV"], block([0, 1, 2, 11]))
        assert warnings == []

    @pytest.mark.parametrize("style", ["nested", "keyhole", "xor"])
    def test_a_hole_stays_open(self, read, slices, style):
        outer, inner = rectangle(GRID, 4, ROWS, COLUMNS), rectangle(GRID, 4, (10, 13), (33, 40))
        keyhole = np.r_[outer, outer[:1], inner[:1], inner[::-1]]
        contours = structure_set(slices, {"Ring": [keyhole] if style == "keyhole" else [outer, inner]})
        for contour in contours.ROIContourSequence[0].ContourSequence if style == "xor" else []:
            contour.ContourGeometricType = "CLOSEDPLANAR_XOR"
        assert np.array_equal(read(slices, contours)[0]["Ring"], block([4]) & ~block([4], (10, 13), (33, 40)))

    def test_rois_are_joined_by_number_whatever_is_empty_or_absent(self, read, slices):
        rois = {"Omitted": [], "Empty": [], "Point": [GRID.to_lps([(3, 9, 9)])], "A": outlines([1]), "B": outlines([7])}
        contours = structure_set(slices, rois)
        del contours.ROIContourSequence[1].ContourSequence, contours.ROIContourSequence[0]
        contours.ROIContourSequence.reverse()
        masks, _ = read(slices, contours)
        assert [name for name, mask in masks.items() if not mask.any()] == ["Omitted", "Empty", "Point"]
        assert np.array_equal(masks["A"], block([1]))
        assert np.array_equal(masks["B"], block([7]))

    def test_specks_lines_and_doubled_outlines_leave_the_slice_intact(self, read, slices):
        (outline,) = outlines([5])
        speck = GRID.to_lps([(5, 12.3, 40.3), (5, 12.4, 40.3), (5, 12.4, 40.4)])
        masks, _ = read(slices, structure_set(slices, {"Lung": [outline, speck, outline[:2], outline]}))
        assert np.array_equal(masks["Lung"], block([5]))

    def test_no_references_and_no_file_header_are_needed(self, tmp_path, slices):
        contours = structure_set(slices, {"GTV": outlines([3])})
        del contours.ReferencedFrameOfReferenceSequence
        contours.save_as(tmp_path / "rs", implicit_vr=True, little_endian=True)
        (segment,) = read_segments(tmp_path / "rs", read_ct(save_all(slices, tmp_path)))
        assert np.array_equal(resample(segment.mask, GRID, "nearest").array, block([3]))

    def test_a_removed_slice_warns_and_keeps_its_contour(self, read, slices):
        contours = structure_set(slices, {"GTV": outlines([3, 5]) + outlines([4], (9, 11))})
        masks, warnings = read(slices[:4] + slices[5:], contours)
        assert np.array_equal(masks["GTV"], block([3, 5]) | block([4], (9, 11)))
        assert "1 image(s) that this CT lacks" in str(warnings[0])

    def test_a_slice_that_was_never_there_leaves_no_gap_in_the_lesion(self, read, slices):
        slices = slices[:4] + slices[5:]
        masks, _ = read(slices, structure_set(slices, {"GTV": outlines([2, 3, 5, 6])}))
        assert np.array_equal(masks["GTV"], block(range(2, 7)))

    def test_another_ct_is_refused(self, read, slices):
        with pytest.raises(InputError, match="another CT"):
            read(ct_slices(phantom()), structure_set(slices, {"GTV": outlines([3])}))

    def test_another_series_of_the_same_frame_warns_and_gets_the_same_solid(self, read, slices):
        thin = Grid.axial((36, 48, 64), GRID.spacing_mm * (1 / 3, 1, 1), GRID.to_lps((-1 / 3, 0, 0)))
        other = ct_slices(phantom(thin), FrameOfReferenceUID=slices[0].FrameOfReferenceUID)
        masks, warnings = read(other, structure_set(slices, {"GTV": outlines([3, 4, 5])}), thin)
        assert np.array_equal(masks["GTV"], block(range(9, 18), grid=thin))
        assert "another series" in str(warnings[0])

    def test_an_roi_of_another_frame_is_left_out(self, read, slices):
        contours = structure_set(slices, {"GTV": outlines([3]), "On PET": outlines([4])})
        contours.StructureSetROISequence[1].ReferencedFrameOfReferenceUID = "1.2.3"
        masks, warnings = read(slices, contours)
        assert (list(masks), "'On PET'" in str(warnings[0])) == (["GTV"], True)

    def test_a_contour_over_the_edge_is_cut_off_with_a_warning(self, read, slices):
        rois = {"Over": outlines([3, 14], (-5, 9), (60, 900000)), "At": outlines([3], (0, 9), (60, 64))}
        masks, warnings = read(slices, structure_set(slices, rois))
        assert all(np.array_equal(mask, block([3], (0, 9), (60, 64))) for mask in masks.values())
        assert list(map(str, warnings)) == ["'Over' reaches outside the CT, and was cut off there."]

    @pytest.mark.parametrize("polygons", [outlines([40]), outlines([3], (100, 120))])
    def test_contours_that_all_miss_the_ct_are_an_error(self, read, slices, polygons):
        with pytest.raises(InputError, match="outside the scan"):
            read(slices, structure_set(slices, {"GTV": polygons}))

    @pytest.mark.parametrize(
        "grid",
        [
            Grid(GRID.shape[::-1], GRID.affine[:, [2, 1, 0, 3]]),
            Grid((36, 48, 64), GRID.affine @ [[1 / 3, 0, 0, -1 / 3], *np.eye(4)[1:]]),
            turned(Grid.axial((60, 90, 90), (1, 1, 1), GRID.to_lps((-3, -5, -5))), 12),
        ],
        ids=["stored sagittally", "thinner slices", "oblique to the contours"],
    )
    def test_a_converted_ct_gets_the_same_solid(self, tmp_path, slices, grid):
        path = save(structure_set(slices, {"GTV": outlines(range(3, 9))}), tmp_path / "rs")
        (segment,) = read_segments(path, Scan(phantom(grid)))
        expected = phantom().with_array(block(range(3, 9)))
        assert grid.box_of(segment.mask.grid)
        assert dice(segment.mask, expected) > 0.95

    def test_the_ct_is_needed(self, tmp_path, slices):
        with pytest.raises(InputError, match="Give the CT"):
            read_segments(save(structure_set(slices, {"GTV": []}), tmp_path / "rs"))

    @pytest.mark.parametrize("share", [0.1, 0.5, 0.8, 0.98])
    def test_a_truncated_file_is_refused(self, tmp_path, slices, share):
        path = save(structure_set(slices, {"GTV": outlines(range(12))}), tmp_path / "rs")
        path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
        with pytest.raises(InputError, match="truncated"):
            read_segments(path, Scan(phantom()))

    def test_an_image_is_not_taken_for_contours(self, tmp_path):
        with pytest.raises(InputError, match="DICOM CT, not contours"):
            read_segments(write_ct(tmp_path) / "CT1.dcm")


def segmentation(slices, arrays, kind="BINARY", labels=("Neoplasm, Primary", "Lung")):
    """As another program would write it."""
    for image in slices:
        image.update({"PatientBirthDate": "", "PatientSex": "", "AccessionNumber": ""})
    tissue = Code("85756007", "SCT", "Tissue")
    return hd.seg.Segmentation(
        slices,
        np.stack(arrays, axis=-1),
        kind,
        [hd.seg.SegmentDescription(number, label, tissue, tissue, "MANUAL") for number, label in enumerate(labels, 1)],
        *(uid.generate_uid(), 1, uid.generate_uid(), 1, "Other", "Other", "1", "1"),
    )


class TestSegmentations:
    ARRAYS = (block([2, 3, 9]), block([3, 4], (30, 41), (3, 8)))

    @pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
    @pytest.mark.parametrize("grid", [GRID, tilted(GRID, 15)], ids=["axial", "tilted"])
    def test_frames_are_placed_by_position_with_or_without_the_ct(self, read, tmp_path, kind, grid):
        slices = ct_slices(phantom(grid))
        arrays = [array * 0.6 + 0.2 * block([5]) for array in self.ARRAYS] if kind == "FRACTIONAL" else self.ARRAYS
        masks, warnings = read(slices, segmentation(slices, arrays, kind), grid)
        alone = [resample(segment.mask, grid, "nearest").array for segment in read_segments(tmp_path / "contours")]
        assert (list(masks), warnings) == (["Neoplasm, Primary", "Lung"], [])
        assert np.array_equal([*masks.values(), *alone], self.ARRAYS * 2)

    def test_a_missing_ct_slice_leaves_no_gap_in_the_lesion(self, read, slices):
        kept = [0, 1, 2, 3, 5, 6, 7]
        slices = [slices[number] for number in kept]
        masks, _ = read(slices, segmentation(slices, [block(range(2, 7))[kept]], labels=["GTV"]))
        assert np.array_equal(masks["GTV"], block(range(2, 7)))

    def test_two_lungs_of_one_name_are_told_apart_by_side(self, read, slices):
        lungs = segmentation(slices, self.ARRAYS, labels=("Lung", "Lung"))
        assert list(read(slices, lungs)[0]) == ["Lung #1", "Lung #2"]
        for lung, side in zip(
            lungs.SegmentSequence, [("7771000", "SCT", "Left"), ("24028007", "SCT", "Right")], strict=True
        ):
            lung.SegmentedPropertyTypeCodeSequence[0].SegmentedPropertyTypeModifierCodeSequence = [
                hd.sr.CodedConcept(*side)
            ]
        assert list(read(slices, lungs)[0]) == ["Lung (Left)", "Lung (Right)"]

    def test_one_frame_has_the_thickness_of_a_slice(self, tmp_path, slices):
        path = save(segmentation(slices, [block([4])], labels=["GTV"]), tmp_path / "seg")
        assert pydicom.dcmread(path).NumberOfFrames == 1
        assert volume_cm3(read_segments(path)[0].mask) == pytest.approx(240 * GRID.voxel_volume_cm3)


class TestChoosingAReference:
    @pytest.fixture
    def segments(self, tmp_path, slices):
        rois = {"GTV-1": outlines([1]), "gtv_10_li": outlines([3, 4]), "gtv-2": outlines([6, 7, 8]), "Empty": []}
        return read_segments(save(structure_set(slices, rois), tmp_path / "rs"), Scan(phantom()))

    def test_names_match_exactly_and_several_are_joined(self, segments):
        assert reference_mask(segments, ["GTV-1"]).array.sum() == 240
        assert reference_mask(segments, ["GTV-1", "gtv-2"]).array.sum() == 4 * 240

    @pytest.mark.parametrize("names", [[], ["GTV"], ["gtv-1"]])
    def test_anything_else_lists_the_names(self, segments, names):
        with pytest.raises(InputError, match="'GTV-1', 'gtv_10_li', 'gtv-2', 'Empty'"):
            reference_mask(segments, names)

    def test_the_only_segment_with_voxels_needs_no_name(self, segments):
        assert reference_mask(segments[2:]).array.sum() == 3 * 240
