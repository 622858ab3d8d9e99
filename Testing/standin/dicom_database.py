"""Slicer's DICOM database, as far as the module asks it."""

import pydicom


class DicomDatabase:
    isOpen = True

    def __init__(self):
        self._headers = {}

    def add(self, folder):
        self._headers |= {str(file): pydicom.dcmread(file, stop_before_pixels=True) for file in folder.iterdir()}

    def fileForInstance(self, uid):
        return next((file for file, header in self._headers.items() if header.SOPInstanceUID == uid), "")

    def filesForSeries(self, uid):
        return tuple(file for file, header in self._headers.items() if header.SeriesInstanceUID == uid)

    def seriesForFile(self, file):
        return self._headers[file].SeriesInstanceUID if file in self._headers else ""

    def fieldForSeries(self, field, uid):
        return self._values(field, "SeriesInstanceUID", uid)[0]

    def studyForSeries(self, uid):
        return self._values("StudyInstanceUID", "SeriesInstanceUID", uid)[0]

    def patientForStudy(self, uid):
        return self._values("PatientID", "StudyInstanceUID", uid)[0]

    def studiesForPatient(self, patient):
        return self._values("StudyInstanceUID", "PatientID", patient)

    def seriesForStudy(self, uid):
        return self._values("SeriesInstanceUID", "StudyInstanceUID", uid)

    def _values(self, wanted, keyword, value):
        return tuple(dict.fromkeys(h.get(wanted) for h in self._headers.values() if h.get(keyword) == value))
