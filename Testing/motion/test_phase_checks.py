"""What joins a 4D-CT, what is refused, and what its IGTV then says."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from moving_tumour import GRID, ball, breath, lung_with, path
from shapes import save
from synthetic_dicom import ct_slices, item, rectangle, save_all, structure_set, turned
from synthetic_dicom import save as save_dataset

from LungCancerSegLib import (
    Grid,
    InputError,
    Segment,
    Volume,
    find_envelope,
    find_phases,
    read_ct,
    read_segments,
    write_segments,
)
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.cli.main import main
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.imaging.identity import Identifiers
from LungCancerSegLib.imaging.phantom import chest_phantom
from LungCancerSegLib.motion.phase_checks import ScanSummary, check_phases, require_planning_scan
from LungCancerSegLib.motion.projections import average_of, maximum_of

CENTRES = path(10, 18)
CTS = breath(CENTRES)
FOUR = breath(path(4, 18))
THIN = [ct.crop(np.s_[14:20, 0:40, 0:44]) for ct in FOUR]
GTV = Segment("GTVp", ball(CENTRES[0]))
STUDY = {"FrameOfReferenceUID": "1.2.3", "StudyInstanceUID": "1.2.4", "ConvolutionKernel": "B30"}
STRANGER = Volume(
    np.random.default_rng(0).choice([-850, 40], (9, 10, 11)).repeat(4, 0).repeat(4, 1).repeat(4, 2)[:34], GRID
)


def write(folder, ct, description, **tags):
    slices = ct_slices(ct, **(STUDY | {"SeriesDescription": description} | tags))
    save_all(slices, folder, slices[0].SeriesInstanceUID)
    return slices


def write_breath(folder, cts=THIN):
    return [write(folder, ct, f"Gated, {100 * n // len(cts)}%", SeriesNumber=10 + n) for n, ct in enumerate(cts)]


def files(folder, **cts):
    return [save(ct, folder / f"{name}.nii") for name, ct in cts.items()]


def igtv_of(*paths, gtv=GTV, on=None):
    breathing = find_phases(*paths)
    return find_envelope(breathing, gtv, breathing.phases[0], planning=on and breathing.scan_called(on, "on"))


def kinds(warnings):
    return [warning.kind for warning in warnings]


def summaries(cts):
    return {str(number): ScanSummary.of(Scan(ct)) for number, ct in enumerate(cts)}


def run(*arguments):
    return main([*map(str, arguments)])


CORONAL = Volume(THIN[0].array, turned(THIN[0].grid, 90))
ELSEWHERE = Volume(THIN[0].array, Grid.axial(THIN[0].grid.shape, (3, 1.5, 1.5), (-30, -30, 200)))


@pytest.mark.parametrize(
    ("ct", "description", "tags"),
    [
        (CORONAL, "COR 3mm", {"ImageType": ["DERIVED", "SECONDARY", "REFORMATTED", "AVERAGE"]}),
        (CORONAL, "Gated, 50%", {}),
        (THIN[0], "Lung MIP", {"SliceThickness": 10}),
        (THIN[0], "Gated, 50%", {"ImageType": ["DERIVED", "SECONDARY", "MIP"], "SliceThickness": 10}),
        (THIN[0], "Gated, 50%", {"ConvolutionKernel": "B70"}),
        (THIN[0], "Gated, 50%", {"ContrastBolusAgent": "Iohexol"}),
        (THIN[0], "Thorax ASIR 40%", {}),
        (THIN[0], "Thorax dose 35%", {}),
        (THIN[0], "Thorax 50%", {}),
        (THIN[0], "Average", {"FrameOfReferenceUID": "1.7"}),
        (ELSEWHERE, "Average", {}),
    ],
)
def test_a_series_that_only_sounds_like_a_part_of_the_breath_is_left_out(tmp_path, ct, description, tags):
    write_breath(tmp_path)
    write(tmp_path, ct, description, SeriesNumber=99, **tags)
    breathing = find_phases(tmp_path)
    assert [phase.series.number for phase in breathing.phases] == ["10", "11", "12", "13"]
    assert (breathing.projections, [each.series.number for each in breathing.others]) == ((), ["99"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "ct", "planning"),
    [
        ("average", average_of(FOUR), "average"),
        ("mip", maximum_of(FOUR), "MIP"),
        ("average", STRANGER, "0%"),
        ("average", lung_with(CENTRES[5], seed=7), "0%"),
        ("mip", average_of(FOUR), "0%"),
        ("average", average_of(FOUR).crop(np.s_[0:18, 0:40, 0:44]), "0%"),
    ],
)
def test_the_igtv_goes_only_onto_a_projection_of_these_phases_that_covers_it(tmp_path, name, ct, planning):
    files(
        tmp_path,
        **{f"CT_{25 * n}": each for n, each in enumerate(FOUR)},
        **{name: ct.with_array(ct.array.astype("i2"))},
    )
    envelope = igtv_of(tmp_path)
    assert envelope.planning_label == planning
    assert kinds(envelope.warnings) == (["other_scans"] if planning == "0%" else [])
    if planning == "0%":
        with pytest.raises(InputError, match="Choose a"):
            igtv_of(tmp_path, on=name)


def test_a_planning_scan_in_the_phases_frame_is_refused_if_the_patient_has_moved():
    in_frame = partial(replace, identifiers=Identifiers.of("P-1", "", "1.2.3"))
    phases = {label: in_frame(summary) for label, summary in summaries(FOUR).items()}
    require_planning_scan("3", phases["1"], phases)
    moved = in_frame(ScanSummary.of(Scan(FOUR[1].with_array(np.roll(FOUR[1].array, (10, 13), (0, 2))))))
    with pytest.raises(InputError, match="in the same place"):
        require_planning_scan("3", moved, phases)


@pytest.mark.slow
def test_the_igtv_knows_its_scans(tmp_path):
    files(tmp_path, **{f"CT_{25 * n}": each for n, each in enumerate(FOUR)})
    igtv = igtv_of(tmp_path).igtv
    write_segments(tmp_path / "on-a-phase.seg.nrrd", [igtv], read_ct(next(tmp_path.glob("CT_50*"))))
    with pytest.raises(InputError, match="another scan"):
        write_segments(tmp_path / "elsewhere.seg.nrrd", [igtv], Scan(STRANGER))


def test_a_planning_scan_without_a_header_must_show_the_same_anatomy(tmp_path):
    files(tmp_path, CT_0=CTS[0], CT_50=CTS[5], free=STRANGER.with_array(STRANGER.array.astype("i2")))
    with pytest.raises(InputError, match="does not show the phases' anatomy"):
        igtv_of(tmp_path, on="free")


@pytest.mark.slow
def test_real_patients_on_one_grid_are_refused_and_real_phases_pass(real_data, tmp_path, capsys):
    data = real_data("crops/train/*LUNG1-02*", "breathing/*")
    crops = [read_ct(file).ct for file in sorted((data / "crops/train/images").glob("LUNG1-02*"))]
    grid = Grid.axial((46, 92, 92), (2, 1, 1))
    crops = [Volume(crop.array, grid) for crop in crops if crop.grid.shape == grid.shape][:5]
    assert len(crops) > 2
    files(tmp_path, **{f"CT_{20 * n}": crop for n, crop in enumerate(crops)})
    mask = save(Volume(np.ones((4, 8, 8), bool), grid.crop(np.s_[21:25, 42:50, 42:50])), tmp_path / "mask.nrrd")
    assert run("itv", *tmp_path.glob("CT*"), "--start", mask, "--phase", 0, "-o", tmp_path / "out") == 2
    assert "do not show the same anatomy" in capsys.readouterr().err
    for name in ("POPI", "4DLung-117"):
        cts = [phase.read().ct for phase in find_phases(data / "breathing" / name).phases]
        assert check_phases(summaries(cts)) == check_phases(summaries(cts[::5])) == ()


def test_one_stranger_among_the_phases_is_refused():
    with pytest.raises(InputError, match="Phases 1 and 2 do not show the same anatomy"):
        check_phases(summaries([*FOUR[:2], STRANGER, FOUR[3]]))


def test_copies_are_named_and_nothing_but_copies_is_refused():
    (warning,) = check_phases(summaries([*FOUR[:3], FOUR[1]]))
    assert (warning.kind, str(warning).endswith("3 is a copy of 1.")) == ("same_phase", True)
    with pytest.raises(InputError, match="copies of one image"):
        check_phases(summaries([FOUR[0]] * 4))


@pytest.mark.slow
def test_reconstructions_of_one_scan_never_give_an_igtv_in_silence():
    assert kinds(check_phases(summaries(breath([CENTRES[0]] * 4)))) == ["same_phase"]
    ct, _ = chest_phantom()
    with pytest.raises(InputError, match="Nothing moves"):
        check_phases(summaries([ct, ct.with_array(np.where(ct.array > 0, ct.array + 90, ct.array))]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("names", "kind"),
    [
        ({"CT_0": 0, "CT_10": 1, "CT_20": 2}, "missing_phases"),
        ({"CT_0": 0, "CT_30": 3, "CT_60": 6}, "missing_phases"),
        ({"frame1": 0, "frame2": 1, "frame3": 2}, "missing_phases"),
        ({f"frame{n + 1}": n for n in range(5)}, "missing_phases"),
        ({"a": 0, "b": 3, "c": 6}, "missing_phases"),
        ({"CT_0": 0, "CT_50": 5}, "few_phases"),
        ({"inhale": 0, "exhale": 5}, "few_phases"),
    ],
)
def test_an_igtv_from_a_part_of_the_breath_says_so(tmp_path, names, kind):
    envelope = igtv_of(*files(tmp_path, **{name: CTS[index] for name, index in names.items()}))
    assert kinds(envelope.igtv.warnings) == kinds(envelope.warnings) == [kind]
    assert not any(phase.gtv.warnings for phase in envelope.phases)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "names"), [("GTVn1", ("GTVn1", "IGTVn1")), ("Label 1", ("GTV", "IGTV")), ("Tumour", ("GTV", "IGTV"))]
)
def test_the_contours_keep_what_was_known_of_the_start(tmp_path, name, names):
    uncertain = Caution("uncertain_border", "{subject} has an uncertain border.")
    gtv = replace(GTV, name=name, role="node", confidence=0.4).warned([uncertain])
    envelope = igtv_of(*files(tmp_path, CT_0=CTS[0], CT_50=CTS[5]), gtv=gtv)
    for segment, own in zip((envelope.phases[1].gtv, envelope.igtv), names, strict=True):
        assert (segment.name, segment.role, segment.confidence) == (own, "node", 0.4)
        assert f"{own} has an uncertain border." in map(str, segment.warnings)
    assert envelope.igtv.target == "IGTV"


@pytest.mark.slow
def test_python_starts_on_the_phase_that_the_contour_records_and_on_no_other(tmp_path):
    breathing = find_phases(*files(tmp_path, CT_0=CTS[0], CT_50=CTS[5]))
    gtv = Segment("GTV", ball(CENTRES[5])).on(breathing.phases[1].read().identity)
    assert find_envelope(breathing, gtv, None).start_label == "50%"
    for contour, start in ((gtv, breathing.phases[0]), (gtv.on(Scan(CTS[3]).identity), None)):
        with pytest.raises(InputError, match="not drawn on this CT"):
            find_envelope(breathing, contour, start)


@pytest.mark.slow
def test_a_point_and_a_contour_give_the_same_warnings(tmp_path):
    thick = [ct.crop(np.s_[12:34:2, 0:40, 0:44]) for ct in (CTS[0], CTS[5])]
    phases, reports = files(tmp_path, CT_0=thick[0], CT_50=thick[1]), []
    for start in (["--at", *CENTRES[0]], ["--start", tmp_path / "0/gtv-0.seg.nrrd"]):
        out = tmp_path / str(len(reports))
        assert run("itv", *phases, *start, "-o", out) == 0
        reports.append(sorted(json.loads((out / "report.json").read_text("utf-8"))["warnings"]))
        assert {"few_phases", "at_scan_edge"} <= set(kinds(read_segments(out / "itv.seg.nrrd")[0].warnings))
    assert reports[0] == reports[1]
    assert any("slices are 6.0 mm apart" in warning for warning in reports[0])


@pytest.mark.slow
def test_a_structure_set_starts_on_the_phase_of_the_chosen_roi_and_on_no_other(tmp_path, capsys):
    first, second = write_breath(tmp_path / "ct", [CTS[0], CTS[5]])
    outlines = [rectangle(GRID, number, (15, 26), (15, 26)) for number in range(18, 23)]
    rois = structure_set(first, {"GTV_0": outlines, "GTV_50": outlines})
    for roi, slices in zip(rois.ROIContourSequence, (first, second), strict=True):
        for contour, image in zip(roi.ContourSequence, slices[18:], strict=False):
            contour.ContourImageSequence = [item(ReferencedSOPInstanceUID=image.SOPInstanceUID)]
    command = ["itv", tmp_path / "ct", "--start", save_dataset(rois, tmp_path / "rs.dcm"), "--segment", "GTV_50"]
    assert run(*command, "--phase", 0, "-o", tmp_path / "out") == 2
    assert "drawn on phase 50%" in capsys.readouterr().err
    assert run(*command, "-o", tmp_path / "out") == 0
    assert "Carried from phase 50%" in capsys.readouterr().out


def test_ten_is_never_taken_for_a_series_number_or_for_the_tenth_volume(tmp_path):
    write_breath(tmp_path / "dicom")
    breathing = find_phases(tmp_path / "dicom")
    assert breathing.phase_called("11", "phase").label == "25%"
    with pytest.raises(InputError, match="does not name one"):
        breathing.phase_called("10", "phase")
    numbered = find_phases(*files(tmp_path, **{f"frame{n}": THIN[0] for n in range(1, 11)}))
    with pytest.raises(InputError, match=r"Write no\.10 for that number, or no\.2 for 10 %"):
        numbered.phase_called("10", "phase")
    assert [numbered.phase_called(name, "phase").label for name in ("no.10", "5")] == ["10", "5"]
