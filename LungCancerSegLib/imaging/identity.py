"""Which scan a thing belongs to."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class ScanIdentity:
    """`sha256` is of the voxels in HU, whatever the file format and the order of the axes.

    The rest is from DICOM headers, and is empty where unknown. `date` is YYYYMMDD. `phase` tells apart the volumes of
    one series, as in a 4D-CT.
    """

    sha256: str
    frame_uid: str = ""
    series_uid: str = ""
    phase: str = ""
    patient_id: str = ""
    date: str = ""

    def without_patient(self) -> "ScanIdentity":
        """As results store it, since they are passed on."""
        return replace(self, patient_id="", date="")
