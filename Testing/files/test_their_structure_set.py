import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag
from shapes import ball, from_itk
from synthetic_dicom import GRID, ct_slices, item, phantom, rectangle, save, save_all, structure_set

from LungCancerSegLib.analysis.contours import same_voxels
from LungCancerSegLib.analysis.metrics import dice
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contours.dicom_export import export_on_series
from LungCancerSegLib.files.contours.labelmaps import write_seg_nrrd
from LungCancerSegLib.files.contours.read_segments import read_segments
from LungCancerSegLib.files.ct import read_ct
from LungCancerSegLib.files.dicom.structure_sets import contour_files_of
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume

OURS = [
    Segment("GTVp", ball(GRID, GRID.to_lps((5, 14, 45)), 5).trimmed(), (0, 1, 0), "edited"),
    Segment("ITV", ball(GRID, GRID.to_lps((5, 14, 45)), 8).trimmed(), (1, 0, 1), "drawn"),
]
ROI_SEQUENCES = ("StructureSetROISequence", "ROIContourSequence", "RTROIObservationsSequence")


def planned(slices, **attributes):
    """As a planning system leaves it: approved, with odd numbers, private data and a name that is not ASCII."""
    boxes = {name: [rectangle(GRID, 4, (10, 20), (size, 30))] for name, size in (("gtvP ", 20), ("Rückenmark", 25))}
    dataset = structure_set(slices, boxes)
    dataset.StructureSetROISequence[1].ROINumber = dataset.ROIContourSequence[1].ReferencedROINumber = 17
    dataset.RTROIObservationsSequence = [item(ObservationNumber=40, ReferencedROINumber=17)]
    for holder in (dataset, dataset.StructureSetROISequence[0], dataset.ROIContourSequence[1]):
        holder.private_block(0x3263, "Planner", create=True).add_new(1, "FD", 1.5)
    facts = {"SpecificCharacterSet": "ISO_IR 100", "Manufacturer": "Planner", "StructureSetLabel": "CT_1"}
    facts |= {"ApprovalStatus": "APPROVED", "ReviewerName": "A^B", "ReviewDate": "20200103"}
    dataset.update(facts | {"StructureSetDate": "20200102", "StructureSetTime": "1230"} | attributes)
    return dataset


def stored_values(dataset):
    """Every attribute's bytes, as the file has them."""
    return [
        (tag, [stored_values(each) for each in dataset[tag].value] if Tag(tag) in SEQUENCES else element.value)
        for tag, element in list(dataset.items())
    ]


SEQUENCES = {Tag("ContourSequence"), Tag("ContourImageSequence")}


def assert_untouched(original, copy):
    original, copy = pydicom.dcmread(original, force=True), pydicom.dcmread(copy)
    for keyword in ROI_SEQUENCES:
        theirs = original[keyword].value
        assert list(map(stored_values, copy[keyword].value[: len(theirs)])) == list(map(stored_values, theirs))


@pytest.fixture(scope="module")
def slices():
    return ct_slices(phantom())


@pytest.fixture
def scan(slices, tmp_path):
    return read_ct(save_all(slices, tmp_path / "patient" / "ct"))


@pytest.fixture
def extend(scan, tmp_path):
    return lambda theirs, name="new.dcm", **options: export_on_series(
        OURS, scan.series, tmp_path / name, "rtstruct", into=theirs, **options
    )


@pytest.mark.parametrize(
    "syntax",
    [
        uid.ImplicitVRLittleEndian,
        uid.ExplicitVRLittleEndian,
        uid.ExplicitVRBigEndian,
        uid.DeflatedExplicitVRLittleEndian,
    ],
)
@pytest.mark.parametrize("characters", ["ISO_IR 100", "ISO_IR 192", ["", "ISO 2022 IR 100"]])
def test_their_rois_are_copied_byte_for_byte_and_ours_keep_their_provenance(
    slices, scan, extend, tmp_path, syntax, characters
):
    theirs = save(planned(slices, SpecificCharacterSet=characters), tmp_path / "rs.dcm", syntax)
    before = theirs.read_bytes()
    extend(theirs)
    assert theirs.read_bytes() == before
    assert_untouched(theirs, tmp_path / "new.dcm")
    assert pydicom.dcmread(tmp_path / "new.dcm").file_meta.TransferSyntaxUID == syntax
    back = read_segments(tmp_path / "new.dcm", scan)
    assert [(each.name, each.provenance, each.roi_type) for each in back] == [
        ("gtvP", "unknown", ""),
        ("Rückenmark", "unknown", ""),
        ("GTVp^new", "edited", "GTV"),
        ("ITV", "drawn", "CTV"),
    ]
    assert all(same_voxels(read.mask, written.mask) for read, written in zip(back[2:], OURS, strict=True))


def test_text_that_is_wrongly_encoded_and_a_file_without_a_header_survive(slices, extend, tmp_path):
    theirs = save(planned(slices), tmp_path / "rs.dcm", uid.ImplicitVRLittleEndian)
    data = theirs.read_bytes().replace(b"ISO_IR 100", b"ISO_IR 192")
    theirs.write_bytes(data[data.index(b"\x08\x00\x05\x00") :])
    extend(theirs)
    assert "Rückenmark".encode("latin-1") in (tmp_path / "new.dcm").read_bytes()
    assert_untouched(theirs, tmp_path / "new.dcm")


def test_the_copy_is_a_new_unapproved_set_that_names_its_predecessor(slices, extend, tmp_path):
    theirs = planned(slices)
    series = theirs.ReferencedFrameOfReferenceSequence[0].RTReferencedStudySequence[0].RTReferencedSeriesSequence[0]
    series.ContourImageSequence = series.ContourImageSequence[4:5]
    export = extend(save(theirs, tmp_path / "rs.dcm"))
    copy = pydicom.dcmread(tmp_path / "new.dcm")
    assert copy.file_meta.MediaStorageSOPInstanceUID == copy.SOPInstanceUID != theirs.SOPInstanceUID
    assert copy.SeriesInstanceUID != theirs.SeriesInstanceUID
    assert copy.PredecessorStructureSetSequence[0].ReferencedSOPInstanceUID == theirs.SOPInstanceUID
    assert (copy.ApprovalStatus, copy.StructureSetLabel) == ("UNAPPROVED", "CT_1+")
    assert "ReviewerName" not in copy
    assert copy.private_block(0x3263, "Planner")[1].value == 1.5
    assert [roi.ROINumber for roi in copy.StructureSetROISequence] == [1, 17, 18, 19]
    numbers = [(each.ObservationNumber, each.ReferencedROINumber) for each in copy.RTROIObservationsSequence]
    assert numbers == [(40, 17), (41, 18), (42, 19)]
    listed = [e.value for e in copy.ReferencedFrameOfReferenceSequence[0].iterall() if e.VR == "UI"]
    assert all(listed.count(image.SOPInstanceUID) == 1 for image in slices[3:8])
    (clash,) = export.warnings
    assert str(clash) == "The structure set already has 'GTVp', which is kept. The new contour is named 'GTVp^new'."
    assert extend(tmp_path / "new.dcm", "newer.dcm").names == ("GTVp^new2", "ITV^new")


def test_an_outline_too_long_for_explicit_vr_stays_numbers(tmp_path):
    grid = Grid.axial((6, 200, 200), (3, 0.9765625, 0.9765625), (-31.51171875, -140.123456789, -20.5))
    slices, comb = ct_slices(phantom(grid)), np.zeros(grid.shape, bool)
    comb[2, 0], comb[2, :, ::4], comb[2, ::2, 1::4] = True, True, True
    scan, theirs = read_ct(save_all(slices, tmp_path / "ct")), save(planned(slices), tmp_path / "rs.dcm")
    export_on_series([Segment("Comb", Volume(comb, grid))], scan.series, tmp_path / "new.dcm", "rtstruct", into=theirs)
    assert_untouched(theirs, tmp_path / "new.dcm")
    copy = pydicom.dcmread(tmp_path / "new.dcm")
    outline = copy.ROIContourSequence[2].ContourSequence[0].get_item("ContourData")
    assert isinstance(outline, RawDataElement)
    assert outline.length > 2**16
    assert copy.file_meta.TransferSyntaxUID == uid.ImplicitVRLittleEndian


def others(slices):
    phase = ct_slices(phantom(), **{key: slices[0][key].value for key in ("FrameOfReferenceUID", "SeriesInstanceUID")})
    return {
        "another patient ID": planned(slices, PatientID="P-18"),
        "another frame": planned(ct_slices(phantom())),
        "other image UIDs": planned(phase),
        "not an RTSTRUCT": ct_slices(phantom())[0],
    }


@pytest.mark.parametrize("cause", ["another patient ID", "another frame", "other image UIDs", "not an RTSTRUCT"])
def test_a_set_of_another_scan_is_refused(slices, extend, tmp_path, cause):
    with pytest.raises(InputError, match=cause):
        extend(save(others(slices)[cause], tmp_path / "rs.dcm"))
    assert not (tmp_path / "new.dcm").exists()


@pytest.mark.parametrize("cut_at", [b"\x06\x30\x80\x00", b"\x06\x30\x50\x00"], ids=["between", "within"])
def test_a_set_that_breaks_off_is_refused(slices, extend, tmp_path, cut_at):
    theirs = save(planned(slices), tmp_path / "rs.dcm")
    theirs.write_bytes(theirs.read_bytes().partition(cut_at)[0])
    with pytest.raises(InputError, match="truncated"):
        extend(theirs)


def test_neither_the_original_nor_an_extended_set_is_ever_replaced(scan, extend, tmp_path):
    export_on_series(OURS, scan.series, tmp_path / "ours.dcm", "rtstruct")
    with pytest.raises(InputError, match="is the input"):
        extend(tmp_path / "ours.dcm", "ours.dcm", replace_earlier=True)
    extend(tmp_path / "ours.dcm")
    with pytest.raises(InputError, match="not an earlier export"):
        export_on_series(OURS, scan.series, tmp_path / "new.dcm", "rtstruct", replace_earlier=True)


def test_the_command_extends_with_the_sites_colours_and_types(slices, scan, command, tmp_path):
    write_seg_nrrd(tmp_path / "c.seg.nrrd", OURS, scan)
    (tmp_path / "site.toml").write_text('[contours."i*"]\ncolour = "#FF8800"\ntype = "CTV"\n')
    arguments = ("export", tmp_path / "c.seg.nrrd", "--ct", tmp_path / "patient", "-o", tmp_path / "new.dcm")
    arguments += ("--into", save(planned(slices), tmp_path / "rs.dcm"), "--site", tmp_path / "site.toml")
    assert "Only an RTSTRUCT" in command(*arguments, "--format", "seg")[2]
    status, output, errors = command(*arguments)
    assert (status, "GTVp^new, ITV" in output, "already has 'GTVp'" in errors) == (0, True, True)
    styles = [(each.colour, each.roi_type) for each in read_segments(tmp_path / "new.dcm", scan)[2:]]
    assert styles == [((0, 1, 0), "GTV"), ((1, 136 / 255, 0), "CTV")]


@pytest.mark.filterwarnings("ignore::UserWarning:highdicom")
def test_only_this_cts_contour_files_are_offered_newest_first(slices, scan, tmp_path):
    patient = tmp_path / "patient"
    first = save(planned(slices), patient / "ct" / "RS")
    (patient / "copy.dcm").write_bytes(first.read_bytes())
    (patient / "broken.dcm").write_bytes(first.read_bytes()[:600])
    for number, other in enumerate(others(slices).values()):
        save(other, patient / "others" / f"{number}.dcm")
    far = save(planned(slices, StructureSetDate="20210102"), tmp_path / "database" / "1" / "2.dcm")
    (patient / "seg").mkdir()
    export_on_series(OURS, scan.series, patient / "seg" / "1.dcm", "seg")
    assert [each.modality for each in contour_files_of(scan.series)] == ["SEG", "RTSTRUCT"]
    seg, newer, older = contour_files_of(scan.series, [far, tmp_path / "gone"])
    assert (seg.names, newer.path, older.path) == (("GTVp", "ITV"), str(far), str(first))
    assert older.label == "RTSTRUCT CT_1, 2020-01-02 12:30, approved: gtvP, Rückenmark"


@pytest.mark.slow
def test_other_programs_read_a_real_set_that_was_extended(lung1_001, tool, tmp_path):
    scan = read_ct(lung1_001)
    (theirs,) = (each.path for each in contour_files_of(scan.series) if each.modality == "RTSTRUCT")
    old = read_segments(theirs, scan)
    near = scan.ct.grid.crop((slice(60, 80), slice(230, 280), slice(150, 200)))
    new = [Segment("GTVp", old[0].mask, provenance="edited"), Segment("GTVn1", ball(near, near.to_lps((9, 25, 25)), 7))]
    export_on_series(new, scan.series, tmp_path / "new.dcm", "rtstruct", into=theirs)
    assert_untouched(theirs, tmp_path / "new.dcm")

    before, after = (tool("dciodvfy", file).splitlines() for file in (theirs, tmp_path / "new.dcm"))
    assert "RTStructureSet" in after
    assert {line for line in after if "Error" in line} <= set(before)
    arguments = ("--input", tmp_path / "new.dcm", "--referenced-ct", lung1_001 / "ct")
    tool("plastimatch", "convert", *arguments, "--output-prefix", tmp_path / "masks", "--prefix-format", "mha")
    for segment in (*old, *new):
        mask = from_itk(sitk.ReadImage(tmp_path / "masks" / f"{segment.name}.mha")).trimmed()
        assert dice(mask.with_array(mask.array > 0), segment.mask) >= (1 if segment in new else 0.99), segment.name
