"""From phases as scanners deliver them to an exported IGTV."""

import gzip
import json
import shutil

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from moving_tumour import GRID, ball, breath, path
from shapes import save
from synthetic_dicom import ct_slices, rectangle, save_all, structure_set
from synthetic_dicom import save as save_dataset

from LungCancerSegLib import Grid, InputError, Segment, compare, find_envelope, find_phases, read_ct, read_segments
from LungCancerSegLib.cli.main import main
from LungCancerSegLib.files.contours.labelmaps import write_seg_nrrd
from LungCancerSegLib.imaging.itk import to_itk
from LungCancerSegLib.imaging.resample import resample, union
from LungCancerSegLib.motion.aligning import placed
from LungCancerSegLib.motion.projections import average_of

CENTRES = path(4, 18) + np.array([0, 0, 1])
CTS = breath(CENTRES)
THIN = [ct.crop(np.s_[14:20, 0:40, 0:44]) for ct in CTS]
LABELS = ["0%", "25%", "50%", "75%"]
STUDY = {"FrameOfReferenceUID": "1.2.3", "StudyInstanceUID": "1.2.4"}


def write_phases(folder, cts=THIN, order=(2, 0, 3, 1), describe=lambda n: {"SeriesDescription": f"Gated, {25 * n}.0%"}):
    slices = {n: ct_slices(cts[n], **(STUDY | describe(n))) for n in order}
    for place, n in enumerate(order):
        save_all(slices[n], folder, f"{place}-")
    return slices


def holds_the_breath(breathing):
    scans = [phase.read().ct for phase in breathing.phases]
    return all(
        np.array_equal(scan.array, ct.array) and scan.grid.matches(ct.grid)
        for scan, ct in zip(scans, THIN, strict=True)
    )


def run(*arguments):
    return main([*map(str, arguments)])


@pytest.mark.parametrize(
    "describe",
    [
        lambda n: {"SeriesDescription": f"Gated, {25 * n}.0%"},
        lambda n: {"SeriesDescription": f"CT_{25 * n}"},
        lambda n: {"ImageComments": f"T={25 * n}%"},
        lambda n: {"NominalPercentageOfRespiratoryPhase": 25 * n},
        lambda n: {"SeriesInstanceUID": "1.9", "NominalPercentageOfRespiratoryPhase": 25 * n},
        lambda n: {"SeriesInstanceUID": "1.9", "TemporalPositionIdentifier": n + 1},
        lambda n: {"SeriesInstanceUID": "1.9", "AcquisitionNumber": n + 1},
        lambda n: {"SeriesDescription": "4D lung", "SeriesNumber": 300 + n},
    ],
)
def test_dicom_phases_are_put_in_order(tmp_path, describe):
    write_phases(tmp_path, describe=describe)
    assert holds_the_breath(find_phases(tmp_path))


def test_folders_name_the_phases_and_the_projections(tmp_path):
    for name, ct in zip(["T0", "T25", "T50", "T75", "avg", "MIP"], [*THIN, *THIN], strict=False):
        save_all(ct_slices(ct, **STUDY), tmp_path / name)
    breathing = find_phases(tmp_path)
    assert holds_the_breath(breathing)
    assert [each.label for each in (*breathing.phases, *breathing.projections)] == [*LABELS, "average", "MIP"]


@pytest.mark.parametrize("form", ["list", "folder", "4d.nii.gz", "4d.nrrd", "4d.seq.nrrd"])
def test_volume_files_are_put_in_order(tmp_path, form):
    files = [save(ct, tmp_path / f"frame{number}.nii.gz") for number, ct in enumerate(THIN, 8)]
    if form.endswith("seq.nrrd"):
        image = sitk.Compose([to_itk(ct) for ct in THIN[::-1]])
        image.SetMetaData("axis 0 index values", "75%25 50%25 25%25 0%25")
        sitk.WriteImage(image, tmp_path / form)
    elif form.startswith("4d"):
        sitk.WriteImage(sitk.JoinSeries([to_itk(ct) for ct in THIN]), tmp_path / form)
    assert holds_the_breath(find_phases(*{"list": sorted(files), "folder": [tmp_path]}.get(form, [tmp_path / form])))


@pytest.mark.parametrize("name", ["4d 1.seq.nrrd", "100%done ü.seq.nrrd"])
@pytest.mark.parametrize(("axis", "encoding", "endian"), [(0, "raw", "big"), (3, "gzip", "little")])
def test_a_sequence_may_have_its_phases_on_the_first_or_the_last_axis(tmp_path, name, axis, encoding, endian):
    grid = THIN[0].grid
    *steps, origin = (f"({x},{y},{z})" for x, y, z in grid.ijk_to_lps[:3].T.tolist())
    axes = [(str(size), step, "domain") for size, step in zip(grid.shape[::-1], steps, strict=True)]
    axes.insert(axis, ("4", "none", "list"))
    sizes, steps, kinds = map(" ".join, zip(*axes, strict=True))
    header = (
        f"NRRD0005\n# A comment\ntype: short\ndimension: 4\nspace: left-posterior-superior\nsizes: {sizes}\n"
        f"space directions: {steps}\nkinds: {kinds}\nendian: {endian}\nencoding: {encoding}\nspace origin: {origin}\n\n"
    )
    voxels = np.stack([ct.array for ct in THIN], 3 - axis).astype(">i2" if endian == "big" else "<i2").tobytes()
    whole = header.encode() + (gzip.compress(voxels) if encoding == "gzip" else voxels)
    (tmp_path / name).write_bytes(whole)
    assert holds_the_breath(find_phases(tmp_path / name))
    (tmp_path / name).write_bytes(whole[:-1000])
    with pytest.raises(InputError, match="truncated"):
        find_phases(tmp_path / name)


def test_volume_files_of_separate_scans_are_no_phases(tmp_path):
    moved = np.eye(4)
    moved[0, 3] = 6
    save(CTS[0], tmp_path / "patient1.nii")
    save(placed(CTS[1], moved), tmp_path / "patient2.nii")
    breathing = find_phases(tmp_path)
    with pytest.raises(InputError, match="different fields of view"):
        find_envelope(breathing, Segment("GTV", ball(CENTRES[0])), breathing.phases[0])


@pytest.mark.parametrize(
    ("order", "describe", "cause"),
    [
        ((0, 1, 3), lambda n: {"SeriesDescription": f"{25 * n}%"}, "lacks phase 50%"),
        (range(4), lambda n: {"SeriesDescription": f"{50 * (n % 2)}%"}, "more than one volume for phase 0%, 50%"),
        (range(4), lambda n: {"SeriesDescription": f"{25 * n}%", "PatientID": str(n // 3)}, "another patient ID"),
        (range(4), lambda n: {"SeriesDescription": f"{25 * n}%", "FrameOfReferenceUID": f"1.{n // 3}"}, "frame of"),
        ((0, 1), lambda n: {"SeriesDescription": f"Thorax B{30 + 40 * n}f", "SeriesNumber": n}, "do not say which"),
    ],
)
def test_a_folder_that_is_not_one_whole_breath_says_why(tmp_path, order, describe, cause):
    write_phases(tmp_path, order=order, describe=describe)
    with pytest.raises(InputError, match=cause):
        find_phases(tmp_path)


def test_phases_that_are_named_one_by_one_may_be_part_of_a_breath(tmp_path):
    write_phases(tmp_path)
    (warning,) = find_phases(tmp_path, series=["0", "25%", "50"]).warnings
    assert "75%" in str(warning)


def test_reading_one_ct_from_a_folder_of_phases_points_to_itv(tmp_path):
    write_phases(tmp_path)
    with pytest.raises(InputError, match="lungcancerseg itv"):
        read_ct(tmp_path)
    assert np.array_equal(read_ct(tmp_path, "50%").ct.array, THIN[2].array)


@pytest.fixture(scope="module")
def planned(tmp_path_factory):
    """A 4D-CT with its average, after `itv` from an accepted contour on its third phase."""
    folder = tmp_path_factory.mktemp("planned")
    slices = write_phases(folder / "ct", CTS)
    save_all(ct_slices(average_of(CTS), SeriesDescription="Average", **STUDY), folder / "ct", "average")
    gtv = Segment("GTVp", ball(CENTRES[2]), provenance="accepted")
    write_seg_nrrd(folder / "gtv.seg.nrrd", [gtv], read_ct(folder / "ct", "50%"))
    assert run("itv", folder / "ct", "--start", folder / "gtv.seg.nrrd", "-o", folder / "out") == 0
    return folder, slices


@pytest.mark.slow
def test_the_report_and_the_igtv_show_the_known_motion(planned):
    folder, _ = planned
    report = json.loads((folder / "out/report.json").read_text("utf-8"))
    assert (report["format"], report["start_phase"], report["planning_scan"]) == ("lungcancerseg-itv", "50%", "average")
    assert np.array([phase["centre_lps_mm"] for phase in report["phases"]]) == pytest.approx(CENTRES, abs=0.7)
    (igtv,) = read_segments(folder / "out/itv.seg.nrrd")
    assert compare(igtv.mask, union([ball(centre) for centre in CENTRES], GRID)).dice > 0.92
    provenances = [read_segments(folder / "out" / phase["file"])[0].provenance for phase in report["phases"]]
    assert provenances == ["reworked", "reworked", "accepted", "reworked"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "series", "chosen", "warned"),
    [
        ("itv", "average", [], []),
        ("itv", "25%", ["--series", "25%"], []),
        ("gtv-75", "75%", [], ["no IGTV is accepted"]),
    ],
)
def test_contours_export_onto_their_series_as_unreviewed(planned, tmp_path, capsys, file, series, chosen, warned):
    folder, _ = planned
    assert (
        run("export", folder / f"out/{file}.seg.nrrd", "--ct", folder / "ct", *chosen, "-o", tmp_path / "rs.dcm") == 0
    )
    warnings = [line for line in capsys.readouterr().err.splitlines() if "Warning" in line]
    assert all(words in line for words, line in zip(warned, warnings, strict=True))
    written = pydicom.dcmread(tmp_path / "rs.dcm")
    assert written.RTROIObservationsSequence[0].RTROIInterpretedType == "GTV"
    assert written.StructureSetLabel == "AI_UNREVIEWED"
    (exported,) = read_segments(tmp_path / "rs.dcm", read_ct(folder / "ct", series))
    assert compare(exported.mask, read_segments(folder / f"out/{file}.seg.nrrd")[0].mask).dice == 1


@pytest.mark.slow
def test_contours_are_refused_on_a_scan_that_they_do_not_hold_for(planned, tmp_path):
    folder, _ = planned
    stranger = save_all(ct_slices(CTS[0], PatientID="another"), tmp_path / "copy")
    for file, ct in (("gtv-75", [folder / "ct", "--series", "0%"]), ("itv", [stranger])):
        assert run("export", folder / f"out/{file}.seg.nrrd", "--ct", *ct, "-o", tmp_path / "rs.dcm") == 2


@pytest.mark.slow
def test_an_igtv_is_not_carried_again(planned, tmp_path, capsys):
    assert run("itv", planned[0] / "ct", "--start", planned[0] / "out/itv.seg.nrrd", "-o", tmp_path / "out") == 2
    assert "Give the GTV of one phase" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("names", [["PTV"], ["CTV_60"], ["GTV", "IGTV"]])
def test_a_contour_that_is_more_than_the_gtv_is_refused(planned, tmp_path, capsys, names):
    write_seg_nrrd(tmp_path / "all.seg.nrrd", [Segment(name, ball(CENTRES[0])) for name in names], GRID)
    chosen = [f"--segment={name}" for name in names]
    assert run("itv", planned[0] / "ct", "--start", tmp_path / "all.seg.nrrd", *chosen, "-o", tmp_path / "out") == 2
    assert "Give the GTV of one phase" in capsys.readouterr().err


@pytest.mark.slow
def test_exporting_an_igtv_says_that_it_lacks_a_phases_correction(planned, tmp_path, capsys):
    out = shutil.copytree(planned[0] / "out", tmp_path / "out")
    write_seg_nrrd(out / "gtv-25.seg.nrrd", [Segment("GTVp", ball(CENTRES[1], 14))], GRID)
    assert run("export", out / "itv.seg.nrrd", "--ct", planned[0] / "ct", "-o", tmp_path / "rs.dcm") == 2
    assert "lacks the changes that were made to gtv-25.seg.nrrd" in capsys.readouterr().err


@pytest.mark.slow
def test_segment_keeps_the_report_of_an_igtv(planned, tmp_path):
    out = shutil.copytree(planned[0] / "out", tmp_path / "out")
    assert run("segment", planned[0] / "ct", "--series", "0%", "--at", *CENTRES[0], "-o", out) == 2
    assert (out / "report.json").read_bytes() == (planned[0] / "out/report.json").read_bytes()


@pytest.mark.slow
def test_the_report_names_no_file_and_doubts_a_mask_with_other_voxels(tmp_path):
    for name, ct in zip(["Smith_0", "Smith_50", "Smith_free"], CTS, strict=False):
        save(ct, tmp_path / f"{name}.nii")
    finer = Grid.axial((48, 56, 60), (2, 1, 1), (-28, -28, -47))
    start = save(resample(ball(CENTRES[0]), finer, "nearest"), tmp_path / "mask.nii")
    assert run("itv", tmp_path, "--start", start, "--phase", 0, "--on", "Smith_free", "-o", tmp_path / "out") == 0
    report = (tmp_path / "out/report.json").read_text("utf-8")
    assert "Smith" not in report
    assert "other voxels than the CT" in report


@pytest.mark.slow
def test_the_igtv_goes_onto_a_planning_scan_with_other_voxels(tmp_path):
    write_phases(tmp_path / "ct", CTS)
    free = resample(CTS[1], Grid.axial((48, 56, 60), (2, 1, 1), (-28, -28, -47)), "nearest")
    save_all(ct_slices(free, SeriesDescription="Free breathing", SeriesNumber=77, **STUDY), tmp_path / "ct", "free")
    start = save(ball(CENTRES[0]), tmp_path / "m.nii")
    assert run("itv", tmp_path / "ct", "--start", start, "--on", 77, "-o", tmp_path / "out") == 0
    assert run("export", tmp_path / "out/itv.seg.nrrd", "--ct", tmp_path / "ct", "-o", tmp_path / "rs.dcm") == 0
    (igtv,) = read_segments(tmp_path / "rs.dcm", read_ct(tmp_path / "ct", "77"))
    assert compare(igtv.mask, union([ball(centre) for centre in CENTRES], GRID)).dice > 0.9


@pytest.mark.slow
def test_another_programs_structure_set_starts_on_its_own_phase(planned, tmp_path):
    folder, slices = planned
    outlines = [rectangle(GRID, number, (15, 26), (15, 26)) for number in range(18, 23)]
    start = save_dataset(structure_set(slices[2], {"GTV": outlines}), tmp_path / "rs.dcm")
    assert run("itv", folder / "ct", "--start", start, "-o", tmp_path / "out") == 0
    report = json.loads((tmp_path / "out/report.json").read_text("utf-8"))
    assert (report["start_phase"], report["warnings"]) == ("50%", [])


@pytest.mark.slow
def test_a_plain_mask_from_a_later_phase_needs_its_phase_named(planned, tmp_path, capsys):
    command = ["itv", planned[0] / "ct", "--start", save(ball(CENTRES[2]), tmp_path / "m.nii"), "-o", tmp_path / "out"]
    assert run(*command) == 2
    assert "fits phase 50% better than phase 0%. Name its phase with --phase" in capsys.readouterr().err
    assert run(*command, "--phase", "50") == 0


@pytest.mark.slow
def test_running_again_keeps_edits_and_other_commands_reports(tmp_path):
    files = [save(ct, tmp_path / f"{name}.nii.gz") for name, ct in zip("ab", CTS, strict=False)]
    command = ["itv", *files, "--start", save(ball(CENTRES[0]), tmp_path / "m.nii.gz"), "-o", tmp_path / "out"]
    assert run(*command) == 0
    (tmp_path / "out/gtv-2.seg.nrrd").write_text("edited")
    assert run(*command) == 0
    assert [file.read_text() for file in (tmp_path / "out").glob("edited-*")] == ["edited"]
    (tmp_path / "out/report.json").write_text('{"candidates": []}')
    assert run(*command) == 2


@pytest.mark.slow
def test_popi_goes_from_its_folder_to_an_exported_igtv_along_a_smooth_closed_path(real_data, tmp_path):
    folder = real_data("breathing/POPI*") / "breathing/POPI"
    assert run("itv", folder, "--at", -87, 81, -9, "-o", tmp_path) == 0
    phases = json.loads((tmp_path / "report.json").read_text("utf-8"))["phases"]
    centres = np.array([phase["centre_lps_mm"] for phase in phases])
    assert 6 < np.ptp(centres[:, 2]) < 12
    assert np.linalg.norm(np.roll(centres, 1, 0) - 2 * centres + np.roll(centres, -1, 0), axis=1).max() < 3
    assert not any(phase["flags"] for phase in phases)
    assert run("export", tmp_path / "itv.seg.nrrd", "--ct", folder, "--series", "50%", "-o", tmp_path / "rs.dcm") == 0
