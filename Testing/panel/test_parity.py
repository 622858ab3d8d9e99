"""The panel, the command line and Python get the same inputs, and give the same contours, warnings and refusals."""

import json
from dataclasses import dataclass, replace

import pydicom
import pytest
import shapes
import synthetic_dicom
from driving import nodes

from LungCancerSegLib import Caution, Grid, InputError, Scan, Segment, Volume, read_ct, read_segments, write_segments
from LungCancerSegLib.cli.main import main
from LungCancerSegLib.files.contours.labelmaps import write_seg_nrrd
from LungCancerSegLib.imaging.phantom import TUMOUR_CENTRE_LPS_MM
from LungCancerSegLib.imaging.resample import union
from LungCancerSegLib.pipeline.measuring import measure_contours
from LungCancerSegLib.review.export.contour_checks import Unacknowledged

pytestmark = pytest.mark.slow


@dataclass
class Outcome:
    """`stops` are the sentences that had to be acknowledged, and `contour` is what then reached the planning system."""

    refusal: str = ""
    stops: str = ""
    contour: tuple = ()


def exported(file, scan):
    (segment,) = read_segments(file, scan)
    warnings = pydicom.dcmread(file).StructureSetROISequence[0].ROIDescription.partition("WARNINGS: ")[2]
    kinds = [warning.kind for warning in segment.warnings]
    return segment.name, segment.roi_type, kinds, warnings, segment.mask.sha256(), segment.mask.grid.affine.tolist()


def by_python(file, ct, out):
    scan, stops = read_ct(ct), ""
    try:
        segments = read_segments(file, scan)
        write_segments(out / "python.dcm", segments, scan)
    except Unacknowledged as stop:
        stops = " ".join(concern.text for concern in stop.concerns)
        write_segments(out / "python.dcm", segments, scan, acknowledge=True)
    except InputError as error:
        return Outcome(str(error))
    return Outcome("", stops, exported(out / "python.dcm", scan))


def by_command(file, ct, out, capsys):
    words, stops = ["export", str(file), "--ct", str(ct), "-o", str(out / "command.dcm")], ""
    if main(words):
        message = capsys.readouterr().err.removeprefix("lungcancerseg: ").strip()
        if main([*words, "--acknowledge"]):
            return Outcome(message)
        stops = message.partition(" Nothing was exported")[0]
    return Outcome("", stops, exported(out / "command.dcm", read_ct(ct)))


def by_panel(file, ct, out, logic):
    logic.choose_ct(nodes.add_dicom_files(ct))
    try:
        logic.references.open_files([file])
        logic.wait()
    except InputError as error:
        return Outcome(str(error))
    logic.references.take_up(logic.current.reference.node, "Segment_1")
    logic.accept()
    stops = export_whatever_is_found(logic, out / "panel")
    return Outcome("", stops, exported(next(out.glob("panel/*/rtstruct.dcm")), read_ct(ct)))


def export_whatever_is_found(logic, folder):
    """Returns the serious findings."""
    try:
        logic.export(folder, ["rtstruct"])
        logic.wait()
    except InputError:
        concerns = logic.concerns
        logic.export(folder, ["rtstruct"], acknowledged=concerns)
        logic.wait()
        return " ".join(concern.text for concern in concerns if concern.is_serious)
    return ""


@pytest.fixture(scope="module")
def chest(phantom, tmp_path_factory):
    """A CT with a piece of metal beside its tumour, and files of contours for it."""
    folder, ct = (
        tmp_path_factory.mktemp("chest"),
        phantom[0].crop((slice(0, 100), *[slice(0, n, 2) for n in (176, 240)])),
    )
    ct = ct.with_array(ct.array.copy())
    ct.array[56:60, 44:48, 23:27] = 3000
    slices = synthetic_dicom.ct_slices(ct)
    scan = read_ct(synthetic_dicom.save_all(slices, folder / "ct" / "images"))

    def balls(*each):
        return union([shapes.ball(ct.grid, centre, radius) for centre, radius in each], ct.grid)

    def ours(name, segment, on=scan):
        write_seg_nrrd(folder / f"{name}.seg.nrrd", [segment], on)

    gtv = Segment("GTVp", balls((TUMOUR_CENTRE_LPS_MM, 13)), provenance="unreviewed")
    ours("clean", gtv)
    ours("dab", replace(gtv, mask=balls((TUMOUR_CENTRE_LPS_MM, 13), ((80, 20, 31), 3))))
    ours("node", replace(gtv, name="GTVn1"))
    ours("unlikely", gtv.warned([Caution("unlikely", "{subject} is very unlikely.")]))
    ours("short-breath", replace(gtv, name="IGTVp").warned([Caution("missing_phases", "{subject} lacks phases.")]))
    affine = ct.grid.affine.copy()
    affine[2, 3] += 15
    ours("moved", gtv, Scan(Volume(ct.array, Grid(ct.grid.shape, affine))))
    ours("other-scan", gtv, Scan(ct.with_array(ct.array + 1)))
    theirs = synthetic_dicom.ct_slices(ct, PatientID="P-18", FrameOfReferenceUID=slices[0].FrameOfReferenceUID)
    box = {"GTVp": [synthetic_dicom.rectangle(ct.grid, number, (44, 50), (30, 38)) for number in range(55, 62)]}
    synthetic_dicom.save(synthetic_dicom.structure_set(theirs, box), folder / "other-patient.dcm")
    return folder


@pytest.mark.parametrize(
    ("file", "refusal", "stop", "kinds"),
    [
        ("clean.seg.nrrd", "", "", ["metal_nearby"]),
        ("node.seg.nrrd", "", "", ["no_primary", "metal_nearby"]),
        ("dab.seg.nrrd", "", "in both lungs", ["detached_part", "both_lungs", "metal_nearby"]),
        ("unlikely.seg.nrrd", "", "very unlikely", ["unlikely", "metal_nearby"]),
        ("short-breath.seg.nrrd", "", "IGTVp lacks phases", ["missing_phases", "metal_nearby"]),
        ("moved.seg.nrrd", "moved or rescaled, by up to 15.0 mm", "", []),
        ("other-scan.seg.nrrd", "another scan", "", []),
        ("other-patient.dcm", "another patient", "", []),
    ],
)
def test_exporting_a_contour(user, chest, tmp_path, capsys, file, refusal, stop, kinds):
    given = chest / file, chest / "ct" / "images", tmp_path
    python = by_python(*given)
    assert (refusal in python.refusal, bool(python.refusal)) == (True, bool(refusal))
    assert (stop in python.stops, bool(python.stops)) == (True, bool(stop))
    assert python.contour[2:3] == ((kinds,) if kinds else ())
    assert by_command(*given, capsys) == python
    assert by_panel(*given, user.logic) == python


def test_the_size_of_a_part_solid_tumour(user, tmp_path, capsys):
    grid = Grid.axial((40, 64, 72), (3, 1.5, 1.5), (-54, -48, -60))
    core, whole = shapes.ball(grid, (0, 0, 0), 16.5), shapes.ball(grid, (0, 0, 0), 21)
    ct = synthetic_dicom.write_ct(tmp_path / "ct", core.with_array(core.array * 600 + whole.array * 400 - 950))
    file = tmp_path / "gtv.seg.nrrd"
    write_seg_nrrd(file, [Segment("GTVp", whole)], read_ct(ct))
    (python,) = measure_contours(file, read_ct(ct)).segments
    assert (python.longest_mm, python.solid_mm) == pytest.approx((42, 33), abs=0.01)

    main(["measure", str(file), "--ct", str(ct), "--json"])
    (command,) = json.loads(capsys.readouterr().out)["segments"]
    logic = user.logic
    logic.choose_ct(nodes.add_dicom_files(ct))
    logic.references.open_files([file])
    logic.wait()
    logic.references.take_up(logic.current.reference.node, "Segment_1")
    logic.accept()
    export_whatever_is_found(logic, tmp_path / "out")
    review = json.loads(next(tmp_path.glob("out/*/review.json")).read_text("utf-8"))
    for figures in (command, *review["candidates"]):
        assert (figures["longest_mm"], figures["solid_mm"]) == pytest.approx((python.longest_mm, python.solid_mm))
    user.turn_to("review")
    assert user.rows()[0][3] == "42 mm, solid 33"
    page = next(tmp_path.glob("out/*/report.html")).read_text("utf-8")
    assert "longest 42 mm, solid part 33 mm" in page
    for text in (page, review["notice"], user.text("noNodeSearch")):
        assert "Lymph nodes were not searched for." in text


def test_no_files_name_reaches_the_report(user, chest, tmp_path):
    ct = chest / "ct" / "images"
    scan = read_ct(ct)
    files = [tmp_path / name for name in ("RS.Mueller_Erika.1.dcm", "RS.Mueller_Erika.2.dcm", "Mueller1.nii.gz")]
    for file in files:
        write_segments(file, read_segments(chest / "clean.seg.nrrd"), scan)
    logic = user.logic
    logic.choose_ct(nodes.add_dicom_files(ct))
    logic.references.open_files(files)
    logic.wait()
    logic.references.take_up(logic.current.reference.node, "Segment_3")
    logic.accept()
    export_whatever_is_found(logic, tmp_path / "out")
    for name in ("review.json", "report.html"):
        text = next(tmp_path.glob(f"out/*/{name}")).read_text("utf-8")
        assert ("Mueller" in text, "Reference 3" in text) == (False, True)
