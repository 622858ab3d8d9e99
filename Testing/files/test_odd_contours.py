"""Whatever a contour file holds is read, or is named in a refusal."""

import copy
import zlib

import numpy as np
import pytest
from pydicom import encaps, uid
from synthetic_dicom import GRID, ct_slices, item, phantom, rectangle, save, save_all, structure_set

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contours.labelmaps import write_seg_nrrd
from LungCancerSegLib.files.contours.read_segments import read_segments, reference_mask, select_segments
from LungCancerSegLib.files.ct import read_ct
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydicom")

MAIN, APART, HOLE = ((8, 20), (30, 50)), ((30, 40), (5, 15)), ((11, 15), (35, 42))
THIN = Grid.axial((36, 48, 64), GRID.spacing_mm * (1 / 3, 1, 1), GRID.to_lps((-1 / 3, 0, 0)))
SLICES = ct_slices(phantom())
UIDS = {keyword: SLICES[0][keyword].value for keyword in ("SeriesInstanceUID", "FrameOfReferenceUID")}
FRAME_DEFLATE = "1.2.840.10008.1.2.8.1"


def block(numbers, sides=MAIN, grid=GRID):
    array = np.zeros(grid.shape, bool)
    array[list(numbers), slice(*sides[0]), slice(*sides[1])] = True
    return array


def outlines(numbers, sides=MAIN):
    return [rectangle(GRID, number, *sides) for number in numbers]


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    return read_ct(save_all(SLICES, tmp_path_factory.mktemp("ct")))


@pytest.fixture(scope="module")
def thin_scan(tmp_path_factory):
    """A second reconstruction under the same series UID."""
    return read_ct(save_all(ct_slices(phantom(THIN), **UIDS), tmp_path_factory.mktemp("thin")))


@pytest.fixture
def read(tmp_path, scan):
    """The named segment on the whole grid, and the kinds of the warnings."""

    def run(contours, name="GTV", on=scan, grid=GRID):
        path, warnings = contours if hasattr(contours, "exists") else save(contours, tmp_path / "contours"), []
        mask = reference_mask(read_segments(path, on, warnings.append), [name])
        return resample(mask, grid, "nearest").array, {warning.kind for warning in warnings}

    return run


def assert_reads(outcome, expected, *kinds):
    assert np.array_equal(outcome[0], expected)
    assert outcome[1] == set(kinds)


class TestStructureSets:
    @pytest.mark.parametrize("kind", ["INTERPOLATED_PLANAR", "closed_planar", "", "OPEN_PLANAR"])
    def test_every_closed_outline_counts_whatever_its_type(self, read, kind):
        contours = structure_set(SLICES, {"GTV": [np.r_[points, points[:1]] for points in outlines(range(3, 9))]})
        for contour in contours.ROIContourSequence[0].ContourSequence[1::2]:
            contour.ContourGeometricType = kind
        assert_reads(read(contours), block(range(3, 9)))

    @pytest.mark.parametrize("numbers", [[4], [3, 4], [3, 4, 5, 6]])
    @pytest.mark.parametrize("offset_mm", [0.1, 0.6, -0.6, 0.9])
    def test_outlines_of_one_slice_at_slightly_different_heights_are_all_used(self, read, numbers, offset_mm):
        shifted = [number + offset_mm / 3 for number in numbers]
        drawn = outlines(numbers) + outlines(shifted, APART) + outlines(shifted, HOLE)
        expected = block(numbers) & ~block(numbers, HOLE) | block(numbers, APART)
        assert_reads(read(structure_set(SLICES, {"GTV": drawn})), expected)

    def test_finer_planes_are_sampled_and_nothing_separate_is_lost(self, read):
        drawn = outlines([3, 4]) + outlines([3 + 1 / 3, 3 + 2 / 3], HOLE) + outlines([3 + 2 / 3], APART)
        expected = block([3, 4]) | block([4], APART)
        assert_reads(read(structure_set(SLICES, {"GTV": drawn})), expected, "finer_planes")

    def test_a_copy_that_starts_elsewhere_does_not_cancel_its_original(self, read):
        (outline,) = outlines([4])
        assert_reads(read(structure_set(SLICES, {"GTV": [outline, np.roll(outline[::-1], 1, axis=0)]})), block([4]))

    def test_crossing_outlines_are_joined_unless_typed_xor(self, read):
        across = ((15, 25), (40, 60))
        contours = structure_set(SLICES, {"GTV": outlines([4]) + outlines([4], across)})
        assert_reads(read(contours), block([4]) | block([4], across), "crossing_outlines")
        for contour in contours.ROIContourSequence[0].ContourSequence:
            contour.ContourGeometricType = "CLOSEDPLANAR_XOR"
        assert_reads(read(contours), block([4]) ^ block([4], across))

    def test_outlines_in_two_items_or_without_an_roi_are_read(self, read):
        contours = structure_set(SLICES, {"GTV": outlines([3]), "More": outlines([4]), "Unlisted": outlines([7])})
        contours.ROIContourSequence[1].ReferencedROINumber = 1
        del contours.StructureSetROISequence[1:]
        assert_reads(read(contours), block([3, 4]))
        assert_reads(read(contours, "ROI 3"), block([7]))

    @pytest.mark.parametrize(
        ("change", "cause"),
        [
            (lambda c: setattr(c, "ContourData", c.ContourData[:-1]), "malformed"),
            (lambda c: c.add_new("ContourData", "LO", ["1,5"] * 12), "malformed"),
            (lambda c: c.add_new("ContourData", "LO", ["nan"] * 12), "malformed"),
            (lambda c: setattr(c, "NumberOfContourPoints", 40), "4 of its 40 points"),
            (lambda c: setattr(c, "ContourGeometricType", "OPEN_NONPLANAR"), "not closed"),
            (lambda c: c.ContourData.__setitem__(2, 9), "parallel planes"),
        ],
    )
    def test_a_faulty_roi_is_named_and_spoils_no_other(self, read, scan, tmp_path, change, cause):
        contours = structure_set(SLICES, {"GTV": outlines([3]), "Cord": outlines([4, 5])})
        change(contours.ROIContourSequence[1].ContourSequence[0])
        assert_reads(read(contours), block([3]), "unreadable_contour")
        segments = read_segments(tmp_path / "contours", scan)
        for choose, names in ((reference_mask, ["Cord"]), (reference_mask, []), (select_segments, [])):
            with pytest.raises(InputError, match=f"'Cord' cannot be read: .*{cause}"):
                choose(segments, names)

    def test_rois_that_share_a_number_or_miss_the_ct_are_refused_by_name(self, read):
        contours = structure_set(SLICES, {"GTV": outlines([3]), "A": outlines([4]), "B": [], "Far": outlines([40])})
        contours.StructureSetROISequence[2].ROINumber = 2
        for name, cause in (("A", "same number"), ("B", "same number"), ("Far", "outside")):
            with pytest.raises(InputError, match=cause):
                read(contours, name)

    def test_a_thinner_ct_that_shares_only_the_series_uid_gets_the_solid(self, read, thin_scan):
        outcome = read(structure_set(SLICES, {"GTV": outlines([3, 4, 5])}), on=thin_scan, grid=THIN)
        assert_reads(outcome, block(range(9, 18), grid=THIN), "absent_images", "coarser_planes")

    def test_slices_that_were_skipped_on_the_very_ct_stay_empty(self, read):
        assert_reads(read(structure_set(SLICES, {"GTV": outlines([2, 4, 6])})), block([2, 4, 6]))

    def test_matching_images_outweigh_another_frame_uid(self, read):
        slices = copy.deepcopy(SLICES)
        slices[0].FrameOfReferenceUID = "1.2.9"
        assert_reads(read(structure_set(slices, {"GTV": outlines([3])})), block([3]), "other_frame_uid")

    def test_without_uids_the_patient_id_tells_another_patient(self, read):
        contours = structure_set(SLICES, {"GTV": outlines([3])})
        del contours.ReferencedFrameOfReferenceSequence, contours.StructureSetROISequence[0][0x30060024]
        contours.PatientID = "Q-2"
        with pytest.raises(InputError, match="another patient ID"):
            read(contours)


def segmentation(numbers=(3, 4, 5), pixels=None, corners=None, **attributes):
    """One segment, in one-bit frames unless `pixels` has another type. `corners` is each frame's first pixel."""
    pixels = block([0])[[0] * len(numbers)] if pixels is None else pixels
    bits = 1 if pixels.dtype == bool else 8
    origins = [GRID.to_lps((n, *corner)) for n, corner in zip(numbers, corners or [(0, 0)] * len(numbers), strict=True)]
    shared = item(
        PixelMeasuresSequence=[item(PixelSpacing=SLICES[0].PixelSpacing, SliceThickness=3)],
        PlaneOrientationSequence=[item(ImageOrientationPatient=SLICES[0].ImageOrientationPatient)],
        SegmentIdentificationSequence=[item(ReferencedSegmentNumber=1)],
    )
    dataset = item(
        SOPClassUID=uid.SegmentationStorage,
        SOPInstanceUID=uid.generate_uid(),
        Modality="SEG",
        SegmentationType="BINARY",
        FrameOfReferenceUID=UIDS["FrameOfReferenceUID"],
        ReferencedSeriesSequence=[item(SeriesInstanceUID=UIDS["SeriesInstanceUID"])],
        SegmentSequence=[item(SegmentNumber=1, SegmentLabel="GTV")],
        NumberOfFrames=len(numbers),
        Rows=pixels.shape[1],
        Columns=pixels.shape[2],
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        PixelRepresentation=0,
        BitsAllocated=bits,
        BitsStored=bits,
        HighBit=bits - 1,
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=[
            item(PlanePositionSequence=[item(ImagePositionPatient=origin.round(6).tolist())]) for origin in origins
        ],
    )
    dataset.update(attributes)
    dataset.add_new("PixelData", "OB", packed(pixels) if bits == 1 else pixels.tobytes())
    return dataset


def packed(pixels):
    return np.packbits(pixels, bitorder="little").tobytes()


def run_lengths(data):
    runs = (data[start : start + 128] for start in range(0, len(data), 128))
    return np.array([1, 64] + [0] * 14, "<u4").tobytes() + b"".join(bytes([len(run) - 1]) + run for run in runs)


def encapsulated(path, frame, syntax):
    """pydicom will not write every syntax, so the file is saved under another UID of the same length."""
    dataset = segmentation()
    dataset.PixelData = encaps.encapsulate([frame] * 3)
    stand_in = uid.RLELossless if len(syntax) < 21 else uid.JPEGLSLossless
    old, new = (text.encode() + b"\0" * (len(text) % 2) for text in (stand_in, syntax))
    path.write_bytes(save(dataset, path, stand_in).read_bytes().replace(old, new, 1))
    return path


class TestSegmentations:
    PLANE = block([0])[0]

    @pytest.mark.parametrize(
        ("frame", "syntax"),
        [
            (run_lengths(packed(PLANE)), uid.RLELossless),
            (run_lengths(PLANE.tobytes()), uid.RLELossless),
            (zlib.compress(packed(PLANE), wbits=-15), FRAME_DEFLATE),
        ],
        ids=["RLE of bits", "RLE of bytes", "deflate"],
    )
    def test_one_bit_compressed_frames_are_read(self, read, tmp_path, frame, syntax):
        assert_reads(read(encapsulated(tmp_path / "seg", frame, syntax)), block([3, 4, 5]))

    @pytest.mark.parametrize(
        ("syntax", "cause"),
        [
            (uid.ExplicitVRLittleEndian, "encapsulated"),
            (uid.HTJ2KLosslessRPCL[:-1], "compression"),
            (uid.JPEG2000, "JPEG 2000"),
        ],
    )
    def test_pixels_that_cannot_be_decoded_are_named(self, read, tmp_path, syntax, cause):
        with pytest.raises(InputError, match=cause):
            read(encapsulated(tmp_path / "seg", packed(self.PLANE), syntax))

    def test_frames_that_each_start_on_a_byte_are_read(self, read):
        pixels = block([0])[[0] * 9, :21, :53]
        dataset = segmentation(range(9), pixels)
        dataset.PixelData = b"".join(packed(plane) for plane in pixels)
        assert_reads(read(dataset), block(range(9)))

    @pytest.mark.parametrize(
        ("attributes", "cause"), [({"NumberOfFrames": 4}, "positions for 3"), ({"Rows": 40}, "fit")]
    )
    def test_pixels_that_do_not_fit_the_frames_are_refused(self, read, attributes, cause):
        with pytest.raises(InputError, match=cause):
            read(segmentation(**attributes))

    def test_fractional_values_of_0_and_1_are_a_mask_and_other_low_ones_are_named(self, read):
        def fractional(value):
            pixels = block([0])[[0] * 3] * np.uint8(value)
            return segmentation(pixels=pixels, SegmentationType="FRACTIONAL", MaximumFractionalValue=255)

        assert_reads(read(fractional(1)), block([3, 4, 5]), "fractional_as_binary")
        with pytest.raises(InputError, match="fractional values reach only 100 of 255"):
            read(fractional(100))

    @pytest.mark.parametrize("with_ct", [True, False])
    def test_frames_cropped_each_its_own_way_and_sharing_a_slice_are_all_placed(self, read, scan, with_ct):
        dataset = segmentation((3, 3, 4), np.ones((3, 10, 10), bool), [(30, 5), (8, 30), (30, 5)])
        expected = block([3, 4], APART) | block([3], ((8, 18), (30, 40)))
        assert_reads(read(dataset, on=scan if with_ct else None), expected)

    def test_frames_of_a_segment_that_is_not_described_or_is_numbered_0_are_read(self, read):
        dataset = segmentation()
        dataset.SegmentSequence[0].SegmentNumber = 0
        assert_reads(read(dataset, "Segment 1"), block([3, 4, 5]))
        dataset.SharedFunctionalGroupsSequence[0].SegmentIdentificationSequence[0].ReferencedSegmentNumber = 0
        assert_reads(read(dataset), block([3, 4, 5]))

    def test_a_thinner_ct_that_shares_only_the_series_uid_gets_the_solid(self, read, thin_scan):
        assert_reads(read(segmentation(), on=thin_scan, grid=THIN), block(range(9, 18), grid=THIN))

    def test_outside_the_ct_it_is_refused_and_partly_outside_it_warns(self, read):
        with pytest.raises(InputError, match="'GTV' cannot be read: it lies outside"):
            read(segmentation((23, 24, 25)))
        assert_reads(read(segmentation((10, 11, 12))), block([10, 11]), "outside_scan")

    def test_frames_that_make_no_one_grid_are_refused(self, read):
        turned = segmentation()
        sagittal = item(ImageOrientationPatient=[0, 1, 0, 0, 0, -1])
        turned.PerFrameFunctionalGroupsSequence[1].PlaneOrientationSequence = [sagittal]
        for dataset, cause in ((turned, "differ in orientation"), (segmentation((3, 4, 5.5, 7)), "unevenly")):
            with pytest.raises(InputError, match=cause):
                read(dataset, on=None)

    def test_a_guessed_slice_spacing_is_pointed_out(self, read):
        assert read(segmentation((2, 4, 6)), on=None)[1] == {"guessed_spacing"}


def test_a_gap_in_slicers_list_of_segments_loses_no_voxel(tmp_path):
    path = tmp_path / "s.seg.nrrd"
    write_seg_nrrd(path, [Segment(name, Volume(block([n]), GRID)) for n, name in enumerate("ABC")], GRID)
    path.write_bytes(path.read_bytes().replace(b"Segment1_", b"Removed1_"))
    assert [(s.name, s.mask.array.sum()) for s in read_segments(path)] == [("A", 240), ("C", 240), ("Label 2", 240)]
