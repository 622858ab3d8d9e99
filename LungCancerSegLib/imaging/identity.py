"""Whether two inputs are of the same patient, the same frame of reference or the same scan.

Every reader describes its input as `Identifiers`, and every check compares those. An answer is None where an input
says too little.
"""

import hashlib
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from LungCancerSegLib.errors import InputError, SettingNeeded
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.volume import canonical_grid

SAME_PLACE_MM = 0.25
"""Programs round a scan's position in their own ways, by less than this."""

Place = tuple[float, ...]
"""Where a scan lies: x, y and z in LPS mm of its first voxel, then of the last along each axis. Empty if unknown."""

_SAME_VIEW_MM = 2.0


def place_of(grid: Grid) -> Place:
    """The scan's place, whatever the order in which its axes are stored."""
    return tuple(canonical_grid(grid).corners_lps_mm[[0, 1, 2, 4]].round(3).ravel().tolist())


def moved_mm(one: Place, other: Place) -> float:
    """How far apart two copies of a scan lie; 0 if they lie alike, or if either place is unknown."""
    if not (one and other):
        return 0.0
    distance_mm = float(np.linalg.norm(_corners_mm(one) - _corners_mm(other), axis=1).max())
    return distance_mm if distance_mm > SAME_PLACE_MM else 0.0


def same_size(one: Place, other: Place) -> bool:
    """Whether two scans have the same edge lengths, wherever they lie."""
    if not (one and other):
        return False
    edges_mm = [np.linalg.norm(np.reshape(place[3:], (3, 3)) - place[:3], axis=1) for place in (one, other)]
    return bool(np.abs(edges_mm[0] - edges_mm[1]).max() <= SAME_PLACE_MM)


def same_view(one: Place, other: Place) -> bool:
    """Whether two scans' axial slices cover the same area, and some of the same length, as a 4D-CT's phases do."""
    (low, high), (other_low, other_high) = ((c.min(0), c.max(0)) for c in map(_corners_mm, (one, other)))
    drift_mm = np.abs([low - other_low, high - other_high])[:, :2].max()
    return bool(drift_mm <= _SAME_VIEW_MM and low[2] < other_high[2] and other_low[2] < high[2])


def name_digest(patient_name: str) -> str:
    """A hash by which DICOM names can be compared without being passed around. Empty for an empty name."""
    words = patient_name.partition("=")[0].replace("^", " ").replace(",", " ").casefold().split()
    return hashlib.sha256(" ".join(words).encode(errors="replace")).hexdigest()[:16] if words else ""


@dataclass(frozen=True)
class ScanRecord:
    """What a contour file says about the scan that it was drawn on. Any part may be empty.

    `sha256s` starts with the scan's hash. Any others are those that it has where another program has rounded its
    values or kept its padding. `selector` is its DICOM series UID, with ':1', ':2' and so on for one of several phases.
    A contour that holds for several scans, as an IGTV does, has all their hashes, and their `other_selectors`.
    """

    sha256s: tuple[str, ...] = ()
    selector: str = ""
    other_selectors: tuple[str, ...] = ()
    place_mm: Place = ()

    @classmethod
    def of_all(cls, records: Sequence["ScanRecord"]) -> "ScanRecord":
        """One record for several scans that share a grid."""
        first, *others = dict.fromkeys(record.selector for record in records)
        sha256s = tuple(dict.fromkeys(sha256 for each in records for sha256 in each.sha256s))
        return cls(sha256s, first, tuple(others), records[0].place_mm)

    def names_another_series(self, uid: str) -> bool:
        uids = {selector.partition(":")[0] for selector in (self.selector, *self.other_selectors)}
        return bool(self.selector) and uid not in uids

    @property
    def series_uid(self) -> str:
        return self.selector.partition(":")[0]

    def shares_voxels_with(self, other: "ScanRecord") -> bool:
        """Whether both are known to have the same voxel values, wherever those lie."""
        return not set(self.sha256s).isdisjoint(other.sha256s)

    def contradicts(self, other: "ScanRecord") -> bool:
        """Whether they are different scans. The voxels and their place decide, since anonymising changes UIDs."""
        if self.sha256s and other.sha256s:
            return not self.shares_voxels_with(other) or bool(moved_mm(self.place_mm, other.place_mm))
        if ":" in self.selector and ":" in other.selector:
            return self.selector != other.selector
        return bool(self.selector and other.selector) and self.series_uid != other.series_uid


@dataclass(frozen=True)
class Identifiers:
    """What one input says about its patient and its frames of reference. Each part is empty where it says nothing."""

    patient_id: str = field(default="", repr=False)
    name_digest: str = field(default="", repr=False)
    frame_uids: frozenset[str] = frozenset()

    @classmethod
    def of(cls, patient_id: str = "", name_digest: str = "", *frame_uids: str | None) -> "Identifiers":
        return cls(patient_id.strip(), name_digest, frozenset(filter(None, frame_uids)))

    def completed_by(self, other: "Identifiers") -> "Identifiers":
        """These identifiers, with the other's parts where they have none."""
        patient = self.patient_id or other.patient_id, self.name_digest or other.name_digest
        return Identifiers(*patient, self.frame_uids or other.frame_uids)

    def same_patient(self, other: "Identifiers") -> bool | None:
        """Whether the IDs agree. Systems spell names differently, so names count only where an ID is missing."""
        if self.patient_id and other.patient_id:
            return self.patient_id == other.patient_id
        return self.name_digest == other.name_digest if self.name_digest and other.name_digest else None

    def same_frame(self, other: "Identifiers") -> bool | None:
        """Whether their coordinates mean the same. Those of two patients never do, whatever the UIDs say."""
        if self.same_patient(other) is False:
            return False
        return not self.frame_uids.isdisjoint(other.frame_uids) if self.frame_uids and other.frame_uids else None


@dataclass(frozen=True)
class ScanIdentity:
    """Which scan this is: `sha256` is of its voxels in HU, whatever the file format and the order of the axes.

    The rest is empty where unknown, as `place_mm` is in results from before release 0.5. `date` is YYYYMMDD. `phase`
    tells apart the volumes of one series, as in a 4D-CT.
    """

    sha256: str
    frame_uid: str = ""
    series_uid: str = ""
    phase: str = ""
    patient_id: str = ""
    date: str = ""
    name_digest: str = ""
    place_mm: Place = ()

    @property
    def identifiers(self) -> Identifiers:
        return Identifiers.of(self.patient_id, self.name_digest, self.frame_uid)

    @property
    def record(self) -> ScanRecord:
        return ScanRecord((self.sha256,), place_mm=self.place_mm)

    def is_same_scan(self, other: "ScanIdentity") -> bool:
        """Whether both have the same voxels in the same place."""
        return not self.record.contradicts(other.record)

    def without_patient(self) -> "ScanIdentity":
        """The identity without the patient's details, as results store it, since they are passed on."""
        return replace(self, patient_id="", date="", name_digest="")


@dataclass(frozen=True)
class RecordedGrid:
    """All that a contour file needs of its scan."""

    grid: Grid
    record: ScanRecord


def require_one_patient(inputs: Mapping[str, Identifiers]) -> None:
    """Refuses inputs of different patients. The keys name them in a sentence, as "the PET" does."""
    for (first, one), (second, other) in itertools.combinations(inputs.items(), 2):
        if one.same_patient(other) is False:
            differs = "patient ID" if one.patient_id and other.patient_id else "patient name"
            raise InputError(f"There is another {differs} on {second} than on {first}. Give one patient's files.")


def require_one_frame(inputs: Mapping[str, Identifiers], remedy: str) -> bool:
    """Refuses inputs of different patients or frames of reference. Returns whether every input named its frame."""
    require_one_patient(inputs)
    for (first, one), (second, other) in itertools.combinations(inputs.items(), 2):
        if one.same_frame(other) is False:
            raise InputError(
                f"There is another frame of reference on {second} than on {first}, so their positions do not agree. "
                f"{remedy}"
            )
    return all(each.frame_uids for each in inputs.values())


def require_two_scans_of_one_patient(source: ScanIdentity, target: ScanIdentity, same_patient: bool = False) -> None:
    if source.record.shares_voxels_with(target.record):
        raise InputError("The two CTs are the same scan, or one is a copy. Give two different scans.")
    if source.identifiers.same_patient(target.identifiers) is False and not same_patient:
        raise SettingNeeded(
            "The scans have different patient IDs or names. If they show one patient, say so{how}.", "same-patient"
        )


def _corners_mm(place: Place) -> np.ndarray:
    first, *lasts = np.reshape(place, (4, 3))
    return np.asarray(first + np.array(list(itertools.product((0, 1), repeat=3))) @ (np.array(lasts) - first))
