"""Every contour file that we write knows its scan, and its status holds only for its own voxels."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from typing import get_args

import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from shapes import STORAGE_ORDERS, ball, stored_as
from shapes import save as save_volume
from standin.scripted_model import small_chest
from synthetic_dicom import GRID, ct_slices, phantom, save_all, store, write_ct

from LungCancerSegLib.files.contours.contour_set import WrongScan
from LungCancerSegLib.files.contours.dicom_export import export_on_series
from LungCancerSegLib.files.contours.labelmaps import write_nifti_mask, write_seg_nrrd
from LungCancerSegLib.files.contours.read_segments import read_segments
from LungCancerSegLib.files.contours.tags import segment_tags, tagged_segment
from LungCancerSegLib.files.ct import Scan, read_ct
from LungCancerSegLib.files.dicom.provenance import DESCRIPTIONS
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.segment import Provenance, Segment
from LungCancerSegLib.imaging.volume import Volume

MASK = ball(GRID, GRID.to_lps((5, 20, 30)), 8)
GTV = Segment("GTVp", MASK.trimmed(), provenance="accepted")
KINDS = ["seg.nrrd", "nii.gz", "rtstruct", "seg"]
STORED = Path(__file__).parents[1] / "stored" / "format-1"


def written(folder, kind, scan, segment=GTV):
    path = folder / f"contour.{kind}"
    if kind == "seg.nrrd":
        write_seg_nrrd(path, [segment], scan)
    elif kind == "nii.gz":
        write_nifti_mask(path, segment, scan)
    else:
        export_on_series([segment], scan.series, path, kind)
    return path


def one_voxel_apart():
    other = phantom()
    other.array[7, 30, 30] += 1
    return other


def resave(path, change=lambda array: None):
    """As a script would, keeping the header's fields."""
    image = sitk.ReadImage(path)
    array = sitk.GetArrayFromImage(image)
    change(array)
    edited = sitk.GetImageFromArray(array)
    edited.CopyInformation(image)
    for key in image.GetMetaDataKeys():
        edited.SetMetaData(key, image.GetMetaData(key))
    sitk.WriteImage(edited, path, useCompression=True)


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    """One CT and another phase with its grid and frame of reference, each as DICOM and as NIfTI."""
    folder = tmp_path_factory.mktemp("scans")
    for name, ct in (("own", phantom()), ("other", one_voxel_apart())):
        write_ct(folder / name, ct, FrameOfReferenceUID="1.2.3")
        save_volume(stored_as(ct, (2, 0, 1), (True, False, True)), folder / f"{name}.nii.gz")
    return folder


@pytest.fixture
def export(command, tmp_path):
    def run(contours, ct, *options):
        return command("export", contours, "--ct", ct, "-o", tmp_path / "out.dcm", "--replace", *options)

    return run


class TestTheScan:
    @pytest.mark.slow
    @pytest.mark.parametrize(
        ("kind", "source"), [*((kind, "own") for kind in KINDS), *((kind, "own.nii.gz") for kind in KINDS[:2])]
    )
    def test_a_file_is_read_and_exported_on_its_own_scan_only(self, scans, tmp_path, export, command, kind, source):
        path = written(tmp_path, kind, read_ct(scans / source))
        for ct in ("own", "own.nii.gz"):
            (segment,) = read_segments(str(path), read_ct(scans / ct))
            assert (segment.provenance, segment.scan_sha256) == ("accepted", phantom().sha256())
        for ct in ("other", "other.nii.gz"):
            with pytest.raises(WrongScan):
                read_segments(path, read_ct(scans / ct))
        assert command("compare", path, path, "--ct", scans / "other")[0] == export(path, scans / "other")[0] == 2
        assert not (tmp_path / "out.dcm").exists()
        assert export(path, scans / "own")[0] == 0

    @pytest.mark.parametrize("kind", ["seg.nrrd", "nii.gz", "seg"])
    def test_two_files_are_compared_only_if_they_share_a_scan(self, scans, tmp_path, command, kind):
        reference = written(tmp_path, kind, read_ct(scans / "own"))
        for ct, segments, status in (("own", [GTV], 0), ("other", [GTV], 2), ("other", [], 2)):
            write_seg_nrrd(tmp_path / "p.seg.nrrd", segments, read_ct(scans / f"{ct}.nii.gz"))
            assert command("compare", tmp_path / "p.seg.nrrd", reference)[0] == status

    def test_the_same_voxels_under_another_patient_are_not_exported_onto(self, scans, tmp_path, export):
        path = written(tmp_path, "seg.nrrd", read_ct(scans / "own"))
        assert "another series" in export(path, write_ct(tmp_path / "copy", PatientID="Q-2"))[2]

    def test_contours_of_a_cropped_copy_belong_to_the_whole(self, scans, tmp_path, export):
        crop = phantom().crop((slice(1, 11), slice(5, 40), slice(10, 60)))
        path = written(tmp_path, "seg.nrrd", Scan(crop))
        assert [export(path, scans / ct)[0] for ct in ("own", "other")] == [0, 2]

    @pytest.mark.slow
    @pytest.mark.parametrize(
        ("slope", "padding", "convert"),
        [(1, 4095, np.rint), (1, 24, np.rint), (0.7, None, np.trunc), (0.7, None, np.float32), (0.5, 8000, np.floor)],
    )
    def test_a_converters_padding_and_rounding_do_not_make_another_scan(
        self, tmp_path, export, slope, padding, convert
    ):
        def dicom(name, ct):
            slices = ct_slices(ct, RescaleSlope=slope)
            for image, hu in zip(slices, ct.array.astype(float), strict=True):
                if padding:
                    hu[:4, :4] = padding * slope - 1024
                    image.add_new("PixelPaddingValue", "US", padding)
                store(image, hu)
            stored = np.array([np.frombuffer(image.PixelData, "<u2") for image in slices]).reshape(GRID.shape)
            return save_all(slices, tmp_path / name), ct.with_array(convert(stored * float(slope) - 1024))

        folder, converted = dicom("own", phantom())
        as_nifti, as_dicom = read_ct(save_volume(converted, tmp_path / "ct.nii")), read_ct(folder)
        path = written(tmp_path, "seg.nrrd", as_nifti)
        assert [export(path, ct)[0] for ct in (folder, dicom("other", phantom(seed=1))[0])] == [0, 2]
        for kind in KINDS:
            assert read_segments(written(tmp_path, kind, as_dicom), as_nifti)[0].provenance == "accepted"


class TestTheSeal:
    @given(storage=st.sampled_from(STORAGE_ORDERS), provenance=st.sampled_from(get_args(Provenance)))
    def test_it_ignores_cropping_and_axis_order(self, storage, provenance):
        tags = segment_tags(replace(GTV, provenance=provenance, scan_sha256="ab"))
        back = tagged_segment(Segment("Renamed", stored_as(MASK, *storage)), tags)
        assert (back.provenance, back.scan_sha256) == (provenance, "ab")

    @pytest.mark.parametrize(
        ("claim", "left"),
        [("unreviewed", "reworked"), ("accepted", "reworked"), ("edited", "reworked"), ("drawn", "unknown")],
    )
    def test_a_voxel_more_a_shift_or_another_voxel_size_breaks_it(self, claim, left):
        tags, grown = segment_tags(replace(GTV, provenance=claim)), MASK.array.copy()
        grown[5, 15, 24] ^= True
        stretched = Grid(GRID.shape, GRID.affine * (1.1, 1, 1, 1))
        for mask in (MASK.with_array(grown), MASK.with_array(np.roll(MASK.array, 1, 2)), Volume(MASK.array, stretched)):
            assert tagged_segment(Segment("GTVp", mask), tags).provenance == left

    @pytest.mark.parametrize("kind", KINDS)
    def test_a_file_edited_after_export_is_no_longer_accepted(self, scans, tmp_path, export, kind):
        path = written(tmp_path, kind, read_ct(scans / "own"))
        if kind == "seg.nrrd":
            resave(path, lambda array: array[5, 10:30, 20:40].fill(1))
        elif kind == "nii.gz":
            image = nibabel.load(path)
            nibabel.save(nibabel.Nifti1Image(np.roll(image.dataobj, 2, 0), image.affine, image.header), path)
        else:
            dataset = pydicom.dcmread(path)
            if kind == "seg":
                dataset.PixelData = b"\xff" + dataset.PixelData[1:]
            else:
                del dataset.ROIContourSequence[0].ContourSequence[0]
            dataset.save_as(path)
        assert "marked as unreviewed" in export(path, scans / "own", "--acknowledge")[1]
        result = pydicom.dcmread(tmp_path / "out.dcm")
        (roi,) = result.StructureSetROISequence
        assert (result.StructureSetLabel, roi.ROIGenerationAlgorithm) == ("AI_UNREVIEWED", "SEMIAUTOMATIC")
        assert roi.ROIDescription.startswith(DESCRIPTIONS["reworked"])

    def test_a_description_that_another_system_passed_on_is_not_believed(self, scans, tmp_path):
        scan = read_ct(scans / "own")
        dataset = pydicom.dcmread(path := written(tmp_path, "rtstruct", scan))
        dataset.remove_private_tags()
        dataset.Manufacturer = "A planning system"
        dataset.save_as(path)
        assert read_segments(path, scan)[0].provenance == "reworked"


@pytest.mark.parametrize("provenance", get_args(Provenance))
def test_dicom_claims_only_what_is_known(scans, tmp_path, provenance):
    scan, segment = read_ct(scans / "own"), replace(GTV, provenance=provenance)
    paths = [written(tmp_path, kind, scan, segment) for kind in ("rtstruct", "seg")]
    assert [read_segments(path, scan)[0].provenance for path in paths] == [provenance] * 2
    structures, seg = map(pydicom.dcmread, paths)
    roi, described = structures.StructureSetROISequence[0], seg.SegmentSequence[0]
    by_hand, has_model = provenance == "drawn", provenance not in ("drawn", "adopted", "unknown")
    assert [roi.ROIGenerationAlgorithm == "MANUAL", described.SegmentAlgorithmType == "MANUAL"] == [by_hand] * 2
    assert (b"Artificial Intelligence" in paths[1].read_bytes(), "AI" in seg.ContentLabel) == (has_model, has_model)
    is_reviewed = structures.StructureSetLabel in ("REVIEWED", "AI_REVIEWED")
    assert is_reviewed == (provenance not in ("unreviewed", "reworked", "unknown"))
    assert max(map(len, (roi.ROIDescription, structures.SeriesDescription, seg.ContentDescription))) <= 64


class TestFilesOfRelease02:
    @pytest.fixture
    def folder(self, tmp_path):
        return Path(shutil.copytree(STORED / "export", tmp_path / "export"))

    @pytest.fixture(scope="class")
    @staticmethod
    def cts(tmp_path_factory):
        folder, other = tmp_path_factory.mktemp("cts"), small_chest()
        other.array[:] = np.roll(other.array, 2, axis=0)
        for name, ct, series_uid in (("own", small_chest(), "2.25.2"), ("other", other, "2.25.9")):
            slices = ct_slices(ct, SeriesInstanceUID=series_uid, FrameOfReferenceUID="2.25.3")
            for number, image in enumerate(slices):
                image.SOPInstanceUID = f"{series_uid}.{number + 1}"
            save_all(slices, folder / name)
        return folder

    @pytest.mark.parametrize(
        ("name", "provenances"),
        [
            ("accepted.seg.nrrd", ["edited", "drawn"]),
            ("model-output.seg.nrrd", ["unreviewed"] * 3),
            ("accepted-GTVp.nii.gz", ["unknown"]),
        ],
    )
    def test_they_export_whole_on_the_scan_that_their_review_names(self, folder, cts, export, name, provenances):
        assert [export(folder / name, cts / ct)[0] for ct in ("other", "own")] == [2, 0]
        before, after = read_segments(folder / name), read_segments(folder.parent / "out.dcm", read_ct(cts / "own"))
        assert [segment.provenance for segment in after] == provenances
        assert [s.mask.array.sum() for s in after] == [s.mask.array.sum() for s in before]

    def test_an_unsealed_status_stands_only_while_something_bears_it_out(self, folder):
        def provenances():
            return [segment.provenance for segment in read_segments(folder / "accepted.seg.nrrd")]

        review = (folder / "review.json").rename(folder / "away")
        assert provenances() == ["reworked", "reworked"]
        review.rename(folder / "review.json")
        assert provenances() == ["edited", "drawn"]
        resave(folder / "accepted.seg.nrrd")
        assert provenances() == ["edited", "drawn"]
        resave(folder / "accepted.seg.nrrd", lambda array: array[9, 25:45, 45:60].fill(1))
        assert provenances() == ["reworked", "drawn"]

    @pytest.mark.parametrize(("series", "status"), [("2.25.2", 0), ("2.25.9", 2), ("2.25.2:2", 2)])
    def test_a_file_on_its_own_is_held_to_the_series_that_it_names(self, folder, cts, export, series, status):
        data = (folder / "accepted.seg.nrrd").read_bytes()
        path = folder.parent / "moved.seg.nrrd"
        path.write_bytes(data.replace(b"_Tags:=", f"_Tags:=LungCancerSeg.Series:{series}|".encode()))
        assert export(path, cts / "own")[0] == status

    def test_a_report_without_a_hash_tells_another_phase_by_its_densities(self, folder, cts, export):
        candidates = json.loads((folder / "review.json").read_text())["runs"][0]["findings"]
        (folder / "report.json").write_text(json.dumps({"software_version": "0.2.0", "candidates": candidates}))
        path = (folder / "model-output.seg.nrrd").rename(folder / "candidates.seg.nrrd")
        assert "other densities" in export(path, cts / "other")[2]
        assert export(path, cts / "own")[0] == 0

    @pytest.mark.parametrize("name", ["rtstruct.dcm", "seg.dcm"])
    def test_their_dicom_descriptions_and_references_are_recognised(self, cts, name):
        path = STORED / "dicom-export" / name
        segments = read_segments(path, read_ct(cts / "own"))
        assert [segment.provenance for segment in segments] == ["unreviewed", "accepted", "edited"]
        with pytest.raises(WrongScan):
            read_segments(path, read_ct(cts / "other"))
