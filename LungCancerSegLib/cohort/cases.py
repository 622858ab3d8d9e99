"""A case: one scan of one patient, with the contours that belong to it."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from LungCancerSegLib.cohort.contours import ContourSource
from LungCancerSegLib.cohort.lungs import LungSource
from LungCancerSegLib.cohort.patients import patient_key
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.ct import Scan, case_name, read_ct, read_series

if TYPE_CHECKING:
    from LungCancerSegLib.cohort.splits import PatientPartition, PatientSplit
    from LungCancerSegLib.files.dicom.images.series import ImageSeries


@dataclass(frozen=True)
class Prediction:
    """What a model made of a case. Without `contours` it failed, which is a miss.

    `unusable` says why it must not be scored at all, as when it is out of date. `fold` is the number of the fold
    that drew it, if the whole model did not. `ct_files` are those that it is known to have been made from.
    """

    contours: ContourSource | None
    split: PatientSplit = "unknown"
    model: str = ""
    model_sha256: str = ""
    warnings: tuple[str, ...] = ()
    unusable: str = ""
    partition: PatientPartition = "unknown"
    fold: int | None = None
    given_lungs: bool = False
    ct_files: tuple[Path, ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class Case:
    """One scan of one patient. `name` and `patient` may be shown, and `source` tells people which input this is.

    `aliases` are the patient's other names, which are only compared, since they may give away who it is.
    The CT is `path` or `series`; a study's case may have neither. With an `error`, the CT cannot be read.
    """

    name: str
    source: str = ""
    path: Path | None = field(default=None, repr=False)
    series: ImageSeries | None = field(default=None, repr=False)
    error: str = ""
    patient: str = ""
    aliases: tuple[str, ...] = field(default=(), repr=False)
    dataset: str = ""
    reference: ContourSource | None = field(default=None, repr=False)
    prediction: Prediction | None = field(default=None, repr=False)
    lungs: LungSource | None = field(default=None, repr=False)

    @property
    def key(self) -> str:
        """A key that is equal for the CT, the reference and the prediction of one case."""
        return patient_key(self.name)

    @property
    def keys(self) -> frozenset[str]:
        """The keys of all its names. Cases that share one are of one patient."""
        return frozenset(patient_key(name) for name in (self.name, self.patient, *self.aliases) if name)

    @property
    def shown_names(self) -> set[str]:
        """Those of its names that may be passed on, as in a model's list of training patients."""
        names = {self.name, self.patient}
        if self.path and patient_key(case_name(self.path)) in self.keys:
            names.add(case_name(self.path))
        return names - {""}

    @property
    def has_ct(self) -> bool:
        return bool(self.path or self.series or self.error)

    @property
    def selector(self) -> str | None:
        return self.series.selector if self.series else None

    @property
    def files(self) -> tuple[Path, ...]:
        """The CT's files. Raises the case's `error`, if it has one."""
        if self.error:
            raise InputError(self.error)
        if self.series:
            return self.series.files
        return (self.path,) if self.path else ()

    @property
    def has_unproven_prediction(self) -> bool:
        """Whether only its name ties a batch's result to this CT, so that the CT must be read to check that."""
        if not (self.prediction and self.prediction.contours and self.prediction.contours.ranked):
            return False
        return self.has_ct and not self.error and self.files != self.prediction.ct_files

    def read(self) -> Scan:
        files = self.files
        return read_series(self.series) if self.series else read_ct(files[0])
