import re
import subprocess
import sys

import highdicom as hd
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid
from shapes import ball as ball_at
from shapes import from_itk
from synthetic_dicom import GRID, PATIENT_NAME, ct_slices, enhanced, phantom, save, save_all, tilted, turned, write_ct

from LungCancerSegLib.analysis.metrics import dice
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contours.dicom_export import export_on_series, original_series
from LungCancerSegLib.files.contours.labelmaps import write_nifti_mask, write_seg_nrrd
from LungCancerSegLib.files.contours.read_segments import read_segments
from LungCancerSegLib.files.ct import read_ct
from LungCancerSegLib.files.dicom.rtstruct.write_rtstruct import roi_names
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:highdicom")
both_formats = pytest.mark.parametrize("format", ["rtstruct", "seg"])


def ball(grid, centre, radius_mm):
    part = grid.crop(grid.clip(tuple(slice(index - 20, index + 20) for index in centre)))
    return ball_at(part, grid.to_lps(centre), radius_mm)


def export_dicom(segments, ct, output_file, format, **options):
    return export_on_series(segments, original_series(ct, None), output_file, format, **options)


def contours(grid):
    outer, hole = ball(grid, (6, 30, 22), 14), ball(grid, (6, 32, 19), 7)
    return [
        Segment("Sphere", ball(grid, (5, 14, 45), 5), (1, 0.6, 0), "unreviewed"),
        Segment(
            "Ring", outer.with_array(outer.array & ~resample(hole, outer.grid, "nearest").array), (0, 0, 1), "edited"
        ),
        Segment("Voxel", ball(grid, (grid.shape[0] - 1, 7, 11), 0.1), (0, 1, 0), "accepted"),
    ]


def whole(segments, grid):
    return [resample(segment.mask, grid, "nearest").array for segment in segments]


@pytest.fixture(scope="module")
def ct_folder(tmp_path_factory):
    return write_ct(tmp_path_factory.mktemp("ct"))


@both_formats
@pytest.mark.parametrize(
    "grid",
    [GRID, turned(GRID, 180, "y"), turned(GRID, 5), tilted(GRID, 15), Grid((12, 47, 61), GRID.affine)],
    ids=["axial", "feet first", "oblique", "tilted", "odd size"],
)
def test_contours_come_back_exactly_with_names_colours_and_provenance(tmp_path, format, grid):
    segments, folder = contours(grid), write_ct(tmp_path / "ct", phantom(grid))
    export_dicom(segments, folder, tmp_path / "out.dcm", format)
    for scan in [read_ct(folder), None][: 2 if format == "seg" else 1]:
        back = read_segments(tmp_path / "out.dcm", scan)
        assert np.array_equal(whole(back, grid), whole(segments, grid))
        assert [(s.name, s.provenance) for s in back] == [(s.name, s.provenance) for s in segments]
        assert np.allclose([s.colour for s in back], [s.colour for s in segments], atol=0.01)


@pytest.mark.slow
@settings(max_examples=10)
@given(
    seed=st.integers(0, 999),
    order=st.permutations(range(3)),
    flip=st.booleans(),
    format=st.sampled_from(["rtstruct", "seg"]),
)
def test_any_mask_in_any_axis_order_survives_the_round_trip(ct_folder, tmp_path_factory, seed, order, flip, format):
    mask = Volume(
        np.random.default_rng(seed).random((3, 9, 11)) < 0.7, GRID.crop((slice(9, 12), slice(0, 9), slice(53, 64)))
    )
    stored = mask.oriented_like(Grid((1, 1, 1), GRID.affine[:, [*order, 3]] * (-1 if flip else 1, 1, 1, 1)))
    path = tmp_path_factory.mktemp("out") / "out.dcm"
    export_dicom([Segment("GTV", stored)], ct_folder, path, format)
    (back,) = read_segments(path, read_ct(ct_folder))
    assert dice(back.mask, mask) == pytest.approx(1)
    assert "outside_scan" not in [warning.kind for warning in back.warnings]


@both_formats
def test_an_enhanced_ct_is_referred_to_by_frame(tmp_path, format):
    path = save(enhanced(ct_slices(phantom())[::-1]), tmp_path / "ct")
    export_dicom(contours(GRID), path, tmp_path / "out.dcm", format)
    assert np.array_equal(whole(read_segments(tmp_path / "out.dcm", read_ct(path)), GRID), whole(contours(GRID), GRID))
    assert "ReferencedFrameNumber" in {element.keyword for element in pydicom.dcmread(tmp_path / "out.dcm").iterall()}


@both_formats
def test_contours_lie_only_on_slices_that_exist(tmp_path, format):
    slices = ct_slices(phantom())
    del slices[5]
    slices[6].ImagePositionPatient[2] += 0.8
    grid = read_ct(save_all(slices, tmp_path / "ct")).ct.grid
    export = export_dicom(contours(grid)[1:2], tmp_path / "ct", tmp_path / "out.dcm", format, accept_loss=True)
    keywords = ("ContourData", "ImagePositionPatient")
    heights = {round(e.value[2], 3) for e in pydicom.dcmread(tmp_path / "out.dcm").iterall() if e.keyword in keywords}
    assert len(heights) > 5
    assert heights <= {round(image.ImagePositionPatient[2], 3) for image in slices}
    assert "uneven" in str(export.warnings[0])


@pytest.fixture(scope="module")
def written(ct_folder, tmp_path_factory):
    path = tmp_path_factory.mktemp("out") / "rs.dcm"
    return export_dicom(contours(GRID), ct_folder, path, "rtstruct"), pydicom.dcmread(path)


class TestStructureSet:
    def test_it_refers_to_the_original_patient_study_frame_and_images(self, ct_folder, written):
        export, structures = written
        images = {image.SOPInstanceUID: image for image in map(pydicom.dcmread, ct_folder.iterdir())}
        ct = next(iter(images.values()))
        for keyword in ("PatientName", "PatientID", "SpecificCharacterSet", "StudyInstanceUID", "FrameOfReferenceUID"):
            assert structures[keyword].value == ct[keyword].value
        (series,) = (
            structures.ReferencedFrameOfReferenceSequence[0].RTReferencedStudySequence[0].RTReferencedSeriesSequence
        )
        assert series.SeriesInstanceUID == ct.SeriesInstanceUID != structures.SeriesInstanceUID
        assert {image.ReferencedSOPInstanceUID for image in series.ContourImageSequence} == set(images)
        assert (export.series_uid, export.instance_uid) == (structures.SeriesInstanceUID, structures.SOPInstanceUID)
        for contour in (contour for roi in structures.ROIContourSequence for contour in roi.ContourSequence):
            image = images[contour.ContourImageSequence[0].ReferencedSOPInstanceUID]
            assert set(contour.ContourData[2::3]) == {image.ImagePositionPatient[2]}

    def test_it_is_written_as_strict_importers_want_it(self, written):
        structures = written[1]
        assert structures.file_meta.TransferSyntaxUID == uid.ImplicitVRLittleEndian
        for contour in (contour for roi in structures.ROIContourSequence for contour in roi.ContourSequence):
            assert contour.ContourGeometricType == "CLOSED_PLANAR"
            assert len(contour.ContourData) == 3 * contour.NumberOfContourPoints >= 12
            assert max(len(number.original_string) for number in contour.ContourData) <= 16

    def test_the_polygons_hold_the_masks_whole_volume(self, written):
        for roi, segment in zip(written[1].ROIContourSequence, contours(GRID), strict=True):
            outlines = [np.reshape(contour.ContourData, (-1, 3)).astype(float) for contour in roi.ContourSequence]
            area_mm2 = sum(np.cross(points, np.roll(points, -1, axis=0))[:, 2].sum() / 2 for points in outlines)
            assert area_mm2 * 3 / 1000 == pytest.approx(segment.mask.array.sum() * GRID.voxel_volume_cm3, rel=1e-3)

    def test_it_says_what_was_reviewed_and_is_never_approved(self, written):
        structures = written[1]
        assert (structures.StructureSetLabel, structures.ApprovalStatus) == ("AI_UNREVIEWED", "UNAPPROVED")
        rois = structures.StructureSetROISequence
        assert [roi.ROIGenerationAlgorithm for roi in rois] == ["AUTOMATIC", "SEMIAUTOMATIC", "AUTOMATIC"]
        assert ["UNREVIEWED" in roi.ROIDescription for roi in rois] == [True, False, False]
        assert {item.RTROIInterpretedType for item in structures.RTROIObservationsSequence} == {"GTV"}

    @pytest.mark.slow
    @given(
        st.lists(
            st.sampled_from(["GTV", "gtv", "GTV_2", "Tumör", "肺", "a\\b", "A name that is far too long"]) | st.text()
        )
    )
    def test_names_become_short_ascii_and_unique(self, names):
        written = roi_names(names)
        assert len({name.lower() for name in written}) == len(names)
        assert all(re.fullmatch(r"[ -\[\]-~]{1,16}", name) for name in written)


def test_a_seg_keeps_any_name_and_its_terminology(ct_folder, tmp_path):
    terminology = "List~SCT^49755003^Morphologically Altered Structure~SCT^27925004^Nodule~^^~Anatomy~^^~^^"
    segment = Segment("Tumör 肺", contours(GRID)[0].mask, provenance="unreviewed", terminology=terminology)
    export_dicom([segment], ct_folder, tmp_path / "seg.dcm", "seg")
    seg = hd.seg.segread(tmp_path / "seg.dcm")
    description = seg.get_segment_description(1)
    assert (description.segment_label, description.segmented_property_type.meaning) == ("Tumör 肺", "Nodule")
    assert (seg.PatientName, seg.ContentLabel) == (PATIENT_NAME, "AI_UNREVIEWED")


@pytest.fixture(scope="module")
def exported(lung1_001, tmp_path_factory):
    scan, folder = read_ct(lung1_001), tmp_path_factory.mktemp("out")
    segments = [read_segments(lung1_001 / "rtstruct", scan)[0], *contours(scan.ct.grid)]
    speckled = np.random.default_rng(0).random((2, 40, 50)) < 0.7
    segments.append(Segment("Speckled", Volume(speckled, scan.ct.grid.crop(np.s_[60:62, 0:40, 200:250]))))
    for format in ("rtstruct", "seg"):
        export_dicom(segments, lung1_001, folder / f"{format}.dcm", format)
    return folder, segments


@pytest.mark.slow
class TestOtherProgramsOnARealCt:
    @both_formats
    def test_dciodvfy_finds_no_error(self, exported, tool, format):
        report = tool("dciodvfy", exported[0] / f"{format}.dcm")
        assert {"rtstruct": "RTStructureSet", "seg": "Segmentation"}[format] in report
        assert "Error" not in report

    def test_plastimatch_reads_every_shape_back(self, exported, lung1_001, tool):
        folder, segments = exported
        arguments = ("--input", folder / "rtstruct.dcm", "--referenced-ct", lung1_001 / "ct")
        tool("plastimatch", "convert", *arguments, "--output-prefix", folder / "masks", "--prefix-format", "mha")
        for segment in segments:
            mask = from_itk(sitk.ReadImage(folder / "masks" / f"{segment.name}.mha")).trimmed()
            assert dice(mask.with_array(mask.array > 0), segment.mask) == 1, segment.name


class TestRefusals:
    @pytest.mark.parametrize(
        "grid",
        [
            Grid.axial(GRID.shape, GRID.spacing_mm, (200, 0, 0)),
            Grid.axial(GRID.shape, GRID.spacing_mm, GRID.to_lps((0, 0.4, 0))),
            Grid.axial(GRID.shape, (2, 1, 1), GRID.to_lps((0, 0, 0))),
        ],
        ids=["elsewhere", "shifted", "resampled"],
    )
    def test_contours_of_another_grid(self, ct_folder, tmp_path, grid):
        with pytest.raises(InputError, match="not drawn on this CT"):
            export_dicom(contours(grid), ct_folder, tmp_path / "out.dcm", "rtstruct")
        assert not list(tmp_path.iterdir())

    def test_a_ct_without_a_frame_of_reference(self, tmp_path):
        with pytest.raises(InputError, match="no FrameOfReferenceUID"):
            export_dicom(contours(GRID), write_ct(tmp_path, FrameOfReferenceUID=""), tmp_path / "out.dcm", "seg")


class TestCommand:
    @pytest.fixture
    def export(self, command, ct_folder, tmp_path):
        def run(name, *options, ct=ct_folder):
            return command("export", tmp_path / name, "--ct", ct, "-o", tmp_path / "out.dcm", *options)

        return run

    @both_formats
    def test_it_writes_the_named_segments(self, export, ct_folder, tmp_path, format):
        write_seg_nrrd(tmp_path / "c.seg.nrrd", contours(GRID), read_ct(ct_folder))
        status, output, errors = export("c.seg.nrrd", "--format", format, "--segment", "Voxel", "Sphere")
        assert (status, "Voxel is only a speck" in errors, "Sphere" in errors) == (0, True, False)
        assert "marked as unreviewed" in output
        assert [s.name for s in read_segments(tmp_path / "out.dcm", read_ct(ct_folder))] == ["Voxel", "Sphere"]

    def test_holes_can_be_contours_of_their_own(self, export, ct_folder, tmp_path):
        write_nifti_mask(tmp_path / "ring.nii", contours(GRID)[1].mask, GRID)
        kinds = []
        for holes in ("keyhole", "nested"):
            export("ring.nii", "--holes", holes, "--replace")
            drawing = pydicom.dcmread(tmp_path / "out.dcm").ROIContourSequence[0]
            kinds.append([contour.ContourGeometricType for contour in drawing.ContourSequence])
            (back,) = read_segments(tmp_path / "out.dcm", read_ct(ct_folder))
            assert dice(back.mask, contours(GRID)[1].mask) == pytest.approx(1)
        assert kinds == [["CLOSED_PLANAR"] * 9, ["CLOSEDPLANAR_XOR"] * 14]

    @pytest.mark.parametrize(
        ("segments", "grid", "cause"),
        [
            ([], GRID, "no contour"),
            (contours(GRID)[:1], GRID.crop((slice(2, 14), slice(0, 48), slice(0, 64))), "another region"),
        ],
    )
    def test_a_refusal_is_one_line_and_leaves_no_file(self, export, tmp_path, segments, grid, cause):
        write_seg_nrrd(tmp_path / "c.seg.nrrd", segments, grid)
        status, output, errors = export("c.seg.nrrd")
        assert (status, output, errors.count("\n")) == (2, "", 1)
        assert cause in errors
        assert not (tmp_path / "out.dcm").exists()

    def test_a_volume_file_cannot_stand_in_for_the_ct(self, export, tmp_path):
        write_nifti_mask(tmp_path / "mask.nii", contours(GRID)[0].mask, GRID)
        assert "DICOM folder" in export("mask.nii", ct=tmp_path / "mask.nii")[2]

    @pytest.mark.slow
    def test_the_patients_name_is_never_printed(self, tmp_path):
        write_nifti_mask(tmp_path / "mask.nii", contours(GRID)[0].mask, GRID)
        folder = write_ct(tmp_path / "ct", PatientName="Onlyname")
        arguments = ["export", tmp_path / "mask.nii", "--ct", folder, "--format", "seg", "-o", tmp_path / "out.dcm"]
        done = subprocess.run(
            [sys.executable, "-m", "LungCancerSegLib.cli", *arguments], capture_output=True, check=True
        )
        assert b"Onlyname" not in done.stdout + done.stderr
