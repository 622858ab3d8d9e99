"""Scans as the trainer keeps them: axial, checked once, and mapped from the disk."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np
from scipy import ndimage

from LungCancerSegLib.analysis.measurements import volume_cm3
from LungCancerSegLib.atomic import staged_file, staged_files
from LungCancerSegLib.cohort.cases import Case
from LungCancerSegLib.cohort.contours import ContourSource
from LungCancerSegLib.cohort.fingerprint import fingerprint, stamp_of
from LungCancerSegLib.cohort.lungs import case_lungs
from LungCancerSegLib.cohort.scoring import CaseReference
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.anatomy import Chest, find_chest
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.resample import mask_on, resample
from LungCancerSegLib.imaging.volume import Volume

TUMOUR, IGNORED = 1, 2

_FACTS_FILE = "scan.json"
_TUMOUR_SAMPLES = 2000
_REJECTED_SAMPLES = 50
_LEAST_SHARE_INSIDE = 0.5
_AIR_HU = -950


class ScanFacts(msgspec.Struct, frozen=True):
    """What is stored beside a prepared scan's arrays.

    `structures` names the contours that were taken as tumour. `tumour_voxels` is a sample of their indices.
    `rejected_voxels` has a few indices in each candidate that a reviewer rejected as no lesion.
    """

    affine: list[list[float]]
    structures: list[str]
    tumour_voxels: list[tuple[int, int, int]]
    warnings: list[str]
    rejected_voxels: list[list[tuple[int, int, int]]] = []


@dataclass(frozen=True)
class PreparedScan:
    """A scan in the cache. Its arrays are mapped anew at each use, so that a large cohort holds no files open."""

    source: Case
    folder: Path

    @cached_property
    def facts(self) -> ScanFacts:
        return msgspec.json.decode((self.folder / _FACTS_FILE).read_bytes(), type=ScanFacts)

    @cached_property
    def grid(self) -> Grid:
        return Grid(self._mapped("hu").shape, np.array(self.facts.affine))

    @cached_property
    def tumour_voxels(self) -> np.ndarray:
        return np.array(self.facts.tumour_voxels, int).reshape(-1, 3)

    @cached_property
    def tumour_depths_mm(self) -> np.ndarray:
        """How far each of `tumour_voxels` is from the tumour's surface."""
        depth = depth_mm(self.mask(TUMOUR))
        corner = [part.start for part in self.grid.box_around(depth.grid)]
        return np.asarray(depth.array[*(self.tumour_voxels - corner).T])

    @cached_property
    def chest(self) -> Chest | None:
        return find_chest(self.ct)

    @property
    def ct(self) -> Volume:
        return Volume(self._mapped("hu"), self.grid)

    @property
    def labels(self) -> Volume:
        """Each voxel's label: 0, TUMOUR or IGNORED."""
        return Volume(self._mapped("labels"), self.grid)

    @property
    def given_lungs(self) -> Volume | None:
        return Volume(self._mapped("lungs"), self.grid) if self.source.lungs else None

    @property
    def reference(self) -> CaseReference:
        return CaseReference(self.mask(TUMOUR), self.mask(IGNORED))

    def mask(self, label: int) -> Volume:
        labelled = self.labels.trimmed()
        return labelled.with_array(labelled.array == label).trimmed()

    def _mapped(self, name: str) -> np.ndarray:
        return np.asarray(np.load(self.folder / f"{name}.npy", mmap_mode="c"))


def depth_mm(mask: Volume) -> Volume:
    return mask.with_array(
        ndimage.distance_transform_edt(np.pad(mask.array, 1), mask.grid.spacing_mm)[1:-1, 1:-1, 1:-1]
    )


def prepare(case: Case, cache: Path) -> PreparedScan:
    """Reads a case into the cache. Raises InputError, with the reason, for a scan that must not be trained on."""
    contours = case.reference
    assert contours
    files = [*case.files, contours.file, *(case.lungs.files if case.lungs else ())]
    choices: tuple[object, ...] = (case.name, contours.segments, contours.ignored)
    if case.lungs:
        choices += ("lungs",)
    folder = cache / _folder_name(files, choices, cache)
    if not (folder / _FACTS_FILE).is_file():
        _write(case, contours, folder)
    return PreparedScan(case, folder)


def _folder_name(files: list[Path], choices: tuple[object, ...], cache: Path) -> str:
    """A hash of the files' content. It is remembered, so that a resumed run does not read untouched files again."""
    note = cache / "names" / fingerprint([], (stamp := stamp_of(files), choices))
    if stamp and note.is_file():
        return note.read_text(encoding="utf-8")
    name = fingerprint(files, choices)[:24]
    with staged_file(note) as path:
        path.write_text(name, encoding="utf-8")
    return name


def _write(case: Case, contours: ContourSource, folder: Path) -> None:
    scan = case.read()
    ct, warnings = scan.ct.canonical(), list(scan.warnings)
    reference = contours.reference(scan, warnings.append)
    labels = np.zeros(ct.grid.shape, np.uint8)
    labels[_on_scan(reference.ignored, ct)] = IGNORED
    tumour = _checked(reference.tumour, ct)
    labels[tumour] = TUMOUR
    lungs = case_lungs(case.lungs, scan) if case.lungs else None
    facts = ScanFacts(
        ct.grid.affine.tolist(),
        list(reference.tumour_names),
        _sample(tumour, _TUMOUR_SAMPLES),
        list(map(str, warnings)),
        [_sample(_on_scan(mask, ct), _REJECTED_SAMPLES) for mask in reference.false_alarms],
    )
    with staged_files(folder, last=_FACTS_FILE) as staging:
        np.save(staging / "hu.npy", np.ascontiguousarray(ct.array))
        np.save(staging / "labels.npy", labels)
        if lungs:
            np.save(staging / "lungs.npy", resample(lungs, ct.grid, "nearest").array)
        (staging / _FACTS_FILE).write_bytes(msgspec.json.encode(facts))


def _sample(indices: tuple[np.ndarray, ...], count: int) -> list[tuple[int, int, int]]:
    voxels = np.transpose(indices)
    return voxels[np.random.default_rng(0).permutation(len(voxels))[:count]].tolist()


def _on_scan(mask: Volume, ct: Volume) -> tuple[np.ndarray, ...]:
    """The indices of the mask's voxels that lie in the scan."""
    mask = mask_on(mask, ct.grid)
    indices = np.argwhere(mask.array) + [part.start for part in ct.grid.box_around(mask.grid)]
    return tuple(indices[((indices >= 0) & (indices < ct.grid.shape)).all(axis=1)].T)


def _checked(tumour: Volume, ct: Volume) -> tuple[np.ndarray, ...]:
    voxels = _on_scan(tumour, ct)
    if len(voxels[0]) * ct.grid.voxel_volume_cm3 < _LEAST_SHARE_INSIDE * volume_cm3(tumour):
        raise InputError("Its contour lies mostly outside the scan, so the two do not belong together.")
    if len(voxels[0]) and np.percentile(ct.array[voxels], 75) < _AIR_HU:
        raise InputError("Its contour holds only air, so it is displaced.")
    return voxels
