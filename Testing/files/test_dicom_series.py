import pickle
import shutil

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from pydicom import encaps, uid
from pydicom.fileset import FileSet
from shapes import from_itk
from synthetic_dicom import (
    GRID,
    ct_slices,
    decimals,
    enhanced,
    phantom,
    save,
    save_all,
    store,
    structure_set,
    tilted,
    turned,
    write_ct,
)

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.ct import read_ct, read_series
from LungCancerSegLib.files.dicom.images.stack import restacked
from LungCancerSegLib.files.dicom.images.tree import scan_tree
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.volume import Volume

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydicom")
CT = phantom()


def assert_same(scan, ct=CT, warning=None):
    found = scan.ct.oriented_like(ct.grid)
    assert found.grid.matches(ct.grid)
    assert np.array_equal(found.array, ct.array)
    assert [warning in str(text) for text in scan.warnings] == [True] if warning else scan.warnings == ()


def at_heights(heights_mm):
    """Slices whose tissue is 2 HU denser for each millimetre of height."""
    slices = ct_slices(phantom(Grid((len(heights_mm), *GRID.shape[1:]), GRID.affine)))
    for image, height in zip(slices, heights_mm, strict=True):
        image.ImagePositionPatient = decimals((0, 0, height))
        store(image, np.where(CT.array[0] > -500, 2 * height, -1000))
    return slices


def phases(count, **attributes):
    """Breathing phases that share one series UID."""
    shared = {"SeriesInstanceUID": uid.generate_uid(), "FrameOfReferenceUID": uid.generate_uid()}
    return [
        ct_slices(phantom(seed=phase), **shared, **{keyword: values[phase] for keyword, values in attributes.items()})
        for phase in range(count)
    ]


@pytest.mark.slow
def test_a_real_planning_ct_equals_what_itk_reads(lung1_001):
    expected = from_itk(sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(lung1_001 / "ct"))))
    scan = read_ct(lung1_001)
    assert_same(scan, expected)
    assert scan.identity.series_uid.endswith("712563382046")


def test_a_messy_folder_reads_like_a_clean_one(tmp_path):
    slices = ct_slices(CT, SliceThickness=5)
    for number, index in enumerate(np.random.default_rng(0).permutation(len(slices))):
        slices[index].InstanceNumber = number
        save(
            slices[index],
            tmp_path / "Müller 肺" / str(number % 3) / f"{number}{['', '.IMA', '.dcm', '.1.2'][number % 4]}",
        )
    save(structure_set(slices, {"GTV": []}), tmp_path / "RS.dcm")
    for name, content in {
        "notes.txt": b"notes",
        "._CT1.dcm": b"\0\5\x16\7" * 50,
        "empty": b"",
        "a.bin": b"\x08\0\xff" * 99,
    }.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "loop").symlink_to(tmp_path)
    scan = read_ct(tmp_path)
    assert_same(scan)
    assert (scan.identity.series_uid, scan.identity.frame_uid) == (
        slices[0].SeriesInstanceUID,
        slices[0].FrameOfReferenceUID,
    )


def test_a_disc_is_read_by_its_folder_or_its_dicomdir(tmp_path):
    disc = FileSet()
    for path in write_ct(tmp_path / "loose").iterdir():
        disc.add(path)
    disc.write(tmp_path / "disc")
    assert_same(read_ct(tmp_path / "disc"))
    assert_same(read_ct(tmp_path / "disc" / "DICOMDIR"))


@pytest.mark.parametrize(
    "grid",
    [turned(GRID, 180, "y"), turned(GRID, 180, "z"), turned(GRID, 90, "z"), turned(GRID, 90), turned(GRID, 5)],
    ids=["feet first", "prone", "on the side", "coronal", "oblique"],
)
def test_any_pose_is_placed_by_its_direction_cosines(tmp_path, grid):
    assert_same(read_ct(write_ct(tmp_path, phantom(grid))), phantom(grid))


def test_gantry_tilt_gives_a_sheared_grid_and_a_warning(tmp_path):
    ct = phantom(tilted(GRID, 15))
    assert_same(read_ct(write_ct(tmp_path, ct)), ct, "15°")


def test_slices_that_wander_sideways_are_refused(tmp_path):
    slices = ct_slices(CT)
    for image in slices[4:8]:
        image.ImagePositionPatient[0] = 0
    with pytest.raises(InputError, match="do not line up"):
        read_ct(save_all(slices, tmp_path))


class TestSpacing:
    def test_a_missing_slice_is_interpolated_and_located(self, tmp_path):
        scan = read_ct(save_all(at_heights([0, 3, 9, 12]), tmp_path))
        assert scan.ct.grid.spacing_mm[0] == pytest.approx(3)
        assert scan.ct.array[:, 36, 40].tolist() == [0, 6, 12, 18, 24]
        assert "1 slice(s) are missing" in str(scan.warnings[0])
        assert "6 mm, from z = 3.0 to 9.0" in str(scan.warnings[0])

    @pytest.mark.slow
    @given(gaps=st.lists(st.sampled_from([1, 1.25, 2, 2.5, 3, 5, 6]), min_size=2, max_size=7))
    def test_every_slice_lies_at_its_true_height(self, tmp_path_factory, gaps):
        heights = np.cumsum([0, *gaps])
        scan = read_ct(save_all(at_heights(heights), tmp_path_factory.mktemp("ct")))
        found = scan.ct.grid.to_lps([(number, 0, 0) for number in range(scan.ct.grid.shape[0])])[:, 2]
        assert found[[0, -1]] == pytest.approx(heights[[0, -1]])
        assert scan.ct.array[:, 36, 40] == pytest.approx(2 * found, abs=1.2)
        assert bool(scan.warnings) == (len(set(gaps)) > 1)

    @pytest.mark.parametrize(
        "heights",
        [
            np.arange(12) * 3 + np.resize([1e-6, -1e-6], 12),
            np.round(np.arange(60) * 0.625, 1),
            np.round(np.arange(40) * 1.25 + 0.03, 1),
        ],
    )
    def test_rounding_is_no_reason_to_warn(self, tmp_path, heights):
        scan = read_ct(save_all(at_heights(heights), tmp_path))
        assert (scan.ct.grid.shape[0], scan.warnings) == (len(heights), ())

    def test_one_short_gap_does_not_multiply_the_slices(self, tmp_path):
        scan = read_ct(save_all(at_heights([*range(0, 45, 3), *np.arange(43, 90, 3)]), tmp_path))
        assert scan.ct.grid.spacing_mm[0] == pytest.approx(3, abs=0.1)
        assert "uneven" in str(scan.warnings[0])

    def test_a_position_far_away_is_refused_from_the_headers(self, tmp_path):
        slices = ct_slices(CT)
        slices[-1].ImagePositionPatient[2] = 1e9
        with pytest.raises(InputError, match="over the limit"):
            read_ct(save_all(slices, tmp_path))

    def test_slices_stacked_evenly_elsewhere_are_placed_the_same_way(self, tmp_path):
        ct, kept = phantom(tilted(GRID, 10)), [11, 10, 9, 7, 6, 5, 2, 1, 0]
        expected = read_ct(save_all([ct_slices(ct, SeriesInstanceUID="1.2")[index] for index in kept], tmp_path)).ct
        even = Volume(ct.array[kept], Grid((len(kept), *GRID.shape[1:]), turned(GRID, 10).affine))
        result = restacked(even, ct.grid.to_lps([(index, 0, 0) for index in kept]))
        assert result.grid.matches(expected.grid)
        assert np.array_equal(result.array, expected.array)


class TestRepeats:
    def test_a_second_copy_of_the_folder_is_dropped(self, tmp_path):
        shutil.copytree(write_ct(tmp_path / "a"), tmp_path / "b")
        assert_same(read_ct(tmp_path), warning="12 repeated")

    def test_identical_slices_under_new_uids_are_dropped(self, tmp_path):
        twice = ct_slices(CT, SeriesInstanceUID="1.2") + ct_slices(CT, SeriesInstanceUID="1.2", AcquisitionNumber=2)
        assert_same(read_ct(save_all(twice, tmp_path)), warning="12 repeated")

    def test_one_repeated_position_keeps_the_first_slice(self, tmp_path):
        first, second = phases(2)
        second[5].InstanceNumber = 99
        assert_same(read_ct(save_all([second[5], *first], tmp_path)), warning="1 repeated")

    @pytest.mark.parametrize("acquisitions", [(1, 2, 3), (1, 2, 1)])
    def test_acquisitions_that_follow_each_other_are_one_volume(self, tmp_path, acquisitions):
        slices = ct_slices(CT)
        for number, image in enumerate(slices):
            image.AcquisitionNumber = acquisitions[number // 4]
        assert_same(read_ct(save_all(slices, tmp_path)))

    @pytest.mark.parametrize("lacking", ["", "InstanceNumber", "SliceThickness"])
    @pytest.mark.parametrize("cycle", [2, 3])
    def test_acquisition_numbers_that_alternate_by_slice_are_one_volume(self, tmp_path, cycle, lacking):
        slices = ct_slices(CT)
        for number, image in enumerate(slices):
            image.AcquisitionNumber = number % cycle + 1
            if lacking:
                delattr(image, lacking)
        assert_same(read_ct(save_all(slices, tmp_path)))


class TestChoosing:
    def test_two_series_are_listed_and_either_can_be_chosen(self, tmp_path):
        other = phantom(seed=1)
        write_ct(tmp_path / "a", SeriesInstanceUID="1.2.3", SeriesDescription="Thorax")
        write_ct(tmp_path / "b", other, SeriesInstanceUID="1.2.4", SeriesNumber=7)
        with pytest.raises(InputError, match=r"Choose one: 1.2.3 \(number 2, Thorax, 12 slices\); 1.2.4 \(number 7"):
            read_ct(tmp_path)
        with pytest.raises(InputError, match=r"No CT series matches '9'.*1.2.3"):
            read_ct(tmp_path, "9")
        for selector, expected in (("1.2.3", CT), ("Thorax", CT), ("1.2.4", other), ("7", other)):
            assert_same(read_ct(tmp_path, selector), expected)

    @pytest.mark.slow
    @pytest.mark.parametrize(
        "attributes",
        [{}, {"AcquisitionNumber": [1, 2, 3]}, {"TemporalPositionIdentifier": [1, 2, 3]}],
        ids=["unmarked", "by acquisition", "by temporal position"],
    )
    def test_phases_in_one_series_are_told_apart(self, tmp_path, attributes):
        slices = [image for phase in phases(3, **attributes) for image in phase]
        for number, image in enumerate(slices):
            image.InstanceNumber = number
        save_all(slices[::-1], tmp_path)
        for selector in (None, slices[0].SeriesInstanceUID):
            with pytest.raises(InputError, match="3 CT series or phases"):
                read_ct(tmp_path, selector)
        for phase, series in enumerate(scan_tree(tmp_path).series):
            assert_same(read_ct(tmp_path, series.selector), phantom(seed=phase))

    def test_interleaved_acquisitions_are_not_merged(self, tmp_path):
        first, second = phases(2, AcquisitionNumber=[1, 2])
        for image in second:
            image.ImagePositionPatient[2] += 1.5
        assert len(scan_tree(save_all(first + second, tmp_path)).series) == 2

    def test_two_patients_under_one_series_uid_are_not_merged(self, tmp_path):
        above = phantom(GRID.crop((slice(12, 24), slice(0, 48), slice(0, 64))))
        write_ct(tmp_path / "a", SeriesInstanceUID="1.2", PatientID="A")
        write_ct(tmp_path / "b", above, SeriesInstanceUID="1.2", PatientID="B")
        series = scan_tree(tmp_path).series
        assert [(one.patient_id, one.selector) for one in series] == [("A", "1.2:1"), ("B", "1.2:2")]

    @pytest.mark.parametrize("image_type", ["LOCALIZER", "AXIAL"])
    def test_a_localizer_in_the_series_is_left_out(self, tmp_path, image_type):
        attributes = {"SeriesInstanceUID": "1.2", "FrameOfReferenceUID": "1.3"}
        localizer = ct_slices(phantom(turned(GRID, 90)), ImageType=["ORIGINAL", "PRIMARY", image_type], **attributes)[0]
        assert_same(read_ct(save_all([localizer, *ct_slices(CT, **attributes)], tmp_path)), warning="localizer")

    def test_scouts_and_other_modalities_beside_the_ct_need_no_choice(self, tmp_path):
        write_ct(tmp_path / "pet", Modality="PT")
        save(ct_slices(CT)[0], tmp_path / "single")
        assert_same(read_ct(write_ct(tmp_path / "ct").parent))

    def test_the_listing_has_what_a_cohort_needs_and_no_name(self, tmp_path):
        slices = ct_slices(CT)
        contours = save(structure_set(slices, {"GTV": []}), save_all(slices, tmp_path) / "rs")
        tree = scan_tree(tmp_path)
        (series,), (structures,) = tree.series, tree.contours
        assert (series.patient_id, len(series.files)) == ("P-17", 12)
        assert (structures.path, structures.frame_uids, structures.series_uids) == (
            contours,
            {series.frame_uid},
            {series.uid},
        )
        assert b"Erika" not in pickle.dumps(tree)
        assert_same(read_series(pickle.loads(pickle.dumps(series))))


class TestValues:
    def test_each_slice_has_its_own_rescale(self, tmp_path):
        slices = ct_slices(CT, PixelRepresentation=1)
        for number, image in enumerate(slices):
            image.RescaleSlope, image.RescaleIntercept = (1, 0.5, 0.25)[number % 3], -100 * number
            store(image, CT.array[number])
        assert_same(read_ct(save_all(slices, tmp_path / "slices")))
        assert_same(read_ct(save(enhanced(slices[::-1]), tmp_path / "enhanced.dcm")))

    @pytest.mark.parametrize(("stored", "declared"), [(-2000, None), (-2000, -2000), (4095, 4095), (-32768, None)])
    def test_padding_becomes_air(self, tmp_path, stored, declared):
        padded, expected = phantom(), phantom()
        padded.array[:, :5, :5], expected.array[:, :5, :5] = max(stored - 1024, -32768), -1024
        slices = ct_slices(padded, PixelRepresentation=1)
        for image in slices if declared else []:
            image.add_new("PixelPaddingValue", "SS", declared)
        assert_same(read_ct(save_all(slices, tmp_path)), expected)

    def test_bits_above_the_stored_ones_are_ignored(self, tmp_path):
        slices = ct_slices(CT, PixelRepresentation=1, RescaleIntercept=0, BitsStored=12, HighBit=11)
        for image in slices:
            image.PixelData = (np.frombuffer(image.PixelData, "<u2") & 0x0FFF | 0x5000).tobytes()
        assert_same(read_ct(save_all(slices, tmp_path)))

    def test_a_series_that_lost_its_rescale_is_refused(self, tmp_path):
        slices = ct_slices(CT)
        for image in slices:
            del image.RescaleIntercept, image.RescaleSlope
        with pytest.raises(InputError, match="offset by 1024"):
            read_ct(save_all(slices, tmp_path))


class TestEncodings:
    @pytest.mark.parametrize(
        "syntax", [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.ExplicitVRBigEndian]
    )
    def test_uncompressed_syntaxes(self, tmp_path, syntax):
        slices = ct_slices(CT)
        for image in [] if syntax.is_little_endian else slices:
            image.PixelData = np.frombuffer(image.PixelData, "<u2").byteswap().tobytes()
        assert_same(read_ct(save_all(slices, tmp_path, syntax=syntax)))

    def test_files_without_a_preamble_or_syntax(self, tmp_path):
        for number, image in enumerate(ct_slices(CT)):
            image.save_as(tmp_path / str(number), implicit_vr=True, little_endian=True)
        assert_same(read_ct(tmp_path))

    @pytest.mark.slow
    @pytest.mark.parametrize("signed", [0, 1])
    @pytest.mark.parametrize("codec", ["JPEG", "JPEG2000", uid.JPEGLSLossless, uid.RLELossless])
    def test_compressed_syntaxes(self, tmp_path, capfd, codec, signed):
        slices = ct_slices(CT, PixelRepresentation=signed, RescaleIntercept=0 if signed else -1024)
        for path in save_all(slices, tmp_path / "ct").iterdir():
            compress(path, codec, tmp_path)
            assert pydicom.dcmread(path).file_meta.TransferSyntaxUID.is_compressed
        assert_same(read_ct(tmp_path / "ct"))
        assert capfd.readouterr() == ("", "")

    def test_a_compressed_enhanced_image(self, tmp_path):
        compress(save(enhanced(ct_slices(CT)), tmp_path / "ct"), uid.JPEGLSLossless, tmp_path)
        assert_same(read_ct(tmp_path))

    def test_an_unknown_compression_is_named(self, tmp_path):
        slices = ct_slices(CT)
        for image in slices:
            image.PixelData = encaps.encapsulate([bytes(100)])
        with pytest.raises(InputError, match="Export the CT uncompressed"):
            read_ct(save_all(slices, tmp_path, syntax=uid.MPEG2MPML))


def compress(path, codec, scratch):
    """By pydicom, or by ITK for the codecs that pydicom cannot write."""
    image = pydicom.dcmread(path)
    if isinstance(codec, uid.UID):
        image.compress(codec, generate_instance_uid=False)
    else:
        sitk.WriteImage(sitk.GetImageFromArray(image.pixel_array), scratch / "itk.dcm", True, compressor=codec)
        encoded = pydicom.dcmread(scratch / "itk.dcm")
        image["PixelData"], image.file_meta.TransferSyntaxUID = (
            encoded["PixelData"],
            encoded.file_meta.TransferSyntaxUID,
        )
    image.save_as(path)


class TestRefusals:
    @pytest.mark.parametrize("modality", ["MR", "PT", "DX"])
    def test_another_modality_is_named(self, tmp_path, modality):
        with pytest.raises(InputError, match=f"only {modality}"):
            read_ct(write_ct(tmp_path, Modality=modality))

    def test_one_slice_asks_for_the_folder(self, tmp_path):
        with pytest.raises(InputError, match=r"single slice.*folder"):
            read_ct(write_ct(tmp_path) / "CT3.dcm")

    @pytest.mark.parametrize("codec", [None, uid.JPEGLSLossless])
    @pytest.mark.parametrize("length", [140, 300, 420, 450, 700, 1000, 2000, -30])
    def test_a_truncated_slice_is_located(self, tmp_path, length, codec):
        path = write_ct(tmp_path) / "CT11.dcm"
        if codec:
            compress(path, codec, tmp_path)
        path.write_bytes(path.read_bytes()[:length])
        with pytest.raises(InputError, match=r"(truncated|damaged).*number 4 of \d+ by name"):
            read_ct(tmp_path)

    def test_a_codecs_complaint_is_a_refusal_and_is_not_printed(self, tmp_path, capfd):
        path = write_ct(tmp_path / "ct") / "CT4.dcm"
        compress(path, "JPEG", tmp_path)
        data = path.read_bytes()
        path.write_bytes(data[:-900] + b"\xff\xd9" + data[-898:])
        with pytest.raises(InputError, match="damaged"):
            read_ct(tmp_path / "ct")
        assert capfd.readouterr() == ("", "")

    def test_a_damaged_file_of_another_kind_only_warns(self, tmp_path):
        (write_ct(tmp_path) / "RD.dcm").touch()
        assert_same(read_ct(tmp_path), warning="1 unreadable")

    def test_a_truncated_slice_does_not_spoil_another_series(self, tmp_path):
        path = write_ct(tmp_path / "bad") / "CT1.dcm"
        path.write_bytes(path.read_bytes()[:300])
        assert_same(read_ct(write_ct(tmp_path / "good", SeriesNumber=5).parent, "5"))

    def test_slices_without_positions_are_refused(self, tmp_path):
        slices = ct_slices(CT)
        for image in slices:
            del image.ImagePositionPatient
        with pytest.raises(InputError, match="no slice position"):
            read_ct(save_all(slices, tmp_path))


@pytest.mark.parametrize(
    ("attributes", "warning"),
    [
        ({"ImageType": ["DERIVED", "SECONDARY", "AXIAL", "MIP"]}, "MIP"),
        ({"SeriesDescription": "Thorax t-MaxIP 3.0"}, "MIP"),
        ({"SeriesDescription": "4DCT_AVG"}, "average"),
        ({"SeriesDescription": "Average CT 0-90%"}, "average"),
        ({"SeriesDescription": "CBCT1"}, "cone-beam"),
        ({"ManufacturerModelName": "Patient Verification"}, "cone-beam"),
        ({"ManufacturerModelName": "Halcyon - PVA"}, "cone-beam"),
        ({"SeriesDescription": "Thorax_iCBCT"}, "cone-beam"),
        ({"SeriesDescription": "Planning CT for Ethos"}, None),
        ({"SeriesDescription": "Thorax 50% Brave Mipo"}, None),
    ],
)
def test_projections_averages_and_cone_beam_ct_are_flagged(tmp_path, attributes, warning):
    assert_same(read_ct(write_ct(tmp_path, **attributes)), warning=warning)
