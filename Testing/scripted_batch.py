"""A batch's folder as `batch` writes it, but from the scripted model, and without the packages that Slicer lacks."""

from dataclasses import replace

import synthetic_dicom as dicom
from standin.scripted_model import scripted_result

from LungCancerSegLib.cohort.batch.batch_folder import result_fingerprint
from LungCancerSegLib.cohort.batch.batch_record import BatchEntry, read_record, write_record
from LungCancerSegLib.cohort.batch.locations import CtLocation, write_location
from LungCancerSegLib.cohort.fingerprint import stamp_of
from LungCancerSegLib.files.ct import read_ct
from LungCancerSegLib.outputs.case_folder import write_result


def write_structure_set(path, slices, grid, names=("Cord", "GTV-1"), label="Plan"):
    """Each ROI is a box on five slices. The last lies around the scripted model's large lesion."""
    corners = [(10 + 4 * index, 4) for index in range(len(names) - 1)] + [(30, 46)]
    rois = {
        name: [dicom.rectangle(grid, number, (row, row + 12), (column, column + 12)) for number in range(7, 12)]
        for name, (row, column) in zip(names, corners, strict=True)
    }
    theirs = dicom.structure_set(slices, rois)
    theirs.StudyInstanceUID, theirs.PatientName = slices[0].StudyInstanceUID, slices[0].PatientName
    theirs.SpecificCharacterSet, theirs.SeriesNumber = slices[0].SpecificCharacterSet, 3
    theirs.StructureSetLabel, theirs.RTROIObservationsSequence = label, []
    return dicom.save(theirs, path)


def write_patient(folder, ct, roi_names=("Cord", "GTV-1")):
    """A CT in ct/, with RS.dcm beside that. Returns the slices."""
    slices = dicom.ct_slices(ct, PatientID=f"ID-{folder.name}")
    dicom.save_all(slices, folder / "ct")
    write_structure_set(folder / "RS.dcm", slices, ct.grid, roi_names)
    return slices


def add_case(batch, name, ct_folder, model_sha256="ab" * 32, segment=scripted_result):
    """Replaces a case of that name."""
    scan = read_ct(ct_folder)
    files, selector = list(scan.series.files), scan.series.selector
    fingerprint = result_fingerprint(files, selector, model_sha256)
    write_result(batch / name, scan, replace(segment(scan), model_sha256=model_sha256), fingerprint=fingerprint)
    write_location(batch, name, CtLocation(tuple(map(str, files)), selector, stamp_of(files), fingerprint))
    write_record(batch, [BatchEntry(each, "done") for each in sorted({name, *(e.name for e in read_record(batch))})])
