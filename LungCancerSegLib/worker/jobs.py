"""The jobs that the worker takes. Each names the type of its reply."""

from dataclasses import dataclass
from typing import Any, ClassVar

import msgspec
import numpy as np

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.files.contours.contour_set import ContourFileChoice
from LungCancerSegLib.files.pet_calibration import PetCalibration
from LungCancerSegLib.files.phase_names import Arrangement
from LungCancerSegLib.imaging.identity import ScanIdentity
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.motion.carried import Carried
from LungCancerSegLib.motion.phase_checks import Phases, ScanSummary
from LungCancerSegLib.pipeline.prompts import Click, Prompt, UptakeLimit
from LungCancerSegLib.pipeline.result import Result
from LungCancerSegLib.review.comparison import Comparison, ReferenceUse
from LungCancerSegLib.review.export.contour_checks import Concern
from LungCancerSegLib.review.export.details import ExportContent, ExportOptions, PhaseFiles
from LungCancerSegLib.review.listing import Listing
from LungCancerSegLib.review.phases.phase_rules import Arrival
from LungCancerSegLib.review.record import MaskWithProbability, Record
from LungCancerSegLib.worklist.worklist_case import WorklistCase, WorklistRow


@dataclass(frozen=True)
class LoadedCt:
    """The voxels as Slicer holds them, and the DICOM files or folder that they came from, if that is known."""

    volume: Volume
    dicom_paths: tuple[str, ...] = ()


@dataclass(frozen=True)
class Sample:
    ct: Volume
    segments: tuple[Segment, ...]
    dicom_folder: str
    credit: str


@dataclass(frozen=True)
class ExportOutcome:
    """Without a `folder`, nothing was written, because of `concerns` or else of the losses that `warnings` names."""

    folder: str
    warnings: tuple[Caution, ...]
    concerns: tuple[Concern, ...] = ()


@dataclass(frozen=True)
class ContoursRead:
    """`title` is for their segmentation. `files` are the CT's RTSTRUCTs and SEGs, with any among those read."""

    title: str
    segments: tuple[Segment, ...]
    has_one_to_a_file: bool
    warnings: tuple[Caution, ...]
    files: tuple[ContourFileChoice, ...]


@dataclass(frozen=True)
class CaseReading:
    """`stamp` is what `StampCase` answers for as long as the case's files are untouched."""

    case: WorklistCase
    stamp: str


@dataclass(frozen=True)
class Corrected:
    with_probability: MaskWithProbability
    split_off: Volume | None
    model_sha256: str


@dataclass(frozen=True)
class ScanDescription:
    """`parts` are in HU. They are all that carrying each of the masks reads of this scan.

    `doubts` has all the warnings of each of the request's `contours`.
    """

    identity: ScanIdentity
    warnings: tuple[Caution, ...]
    parts: tuple[Volume, ...]
    summary: ScanSummary
    doubts: tuple[tuple[Caution, ...], ...]


@dataclass(frozen=True)
class DicomVolume:
    """`selector` tells it from the other volumes of these very files, as in a multi-frame file."""

    files: tuple[str, ...]
    selector: str


@dataclass(frozen=True)
class DicomPhases:
    """What some DICOM files hold. `arrangement` has indices into `volumes`; without one, `refusal` says why.

    `is_unnamed` if their headers only fail to give an order. `has_repeats` if a series holds more than one volume.
    """

    volumes: tuple[DicomVolume, ...] = ()
    arrangement: Arrangement | None = None
    refusal: str = ""
    is_unnamed: bool = False
    has_repeats: bool = False


@dataclass(frozen=True)
class PhaseOutcome:
    """Without `files`, a part of a contour lies on missing slices, and `losses` says how much."""

    files: PhaseFiles | None
    losses: tuple[Caution, ...] = ()


class Request(msgspec.Struct, frozen=True, tag=True):
    reply: ClassVar[Any]


class WarmUp(Request, frozen=True):
    """Loads the model, and answers with the device. `model` is a shipped model's name or a folder."""

    reply = str
    model: str
    device: str


class TryGpu(Request, frozen=True):
    """Answers with the NVIDIA card's name, or fails, if a trial convolution does."""

    reply = str


class RunModel(Request, frozen=True):
    """Needs the CT. Searches all of it, or outlines the lesion at the prompt."""

    reply = Result
    model: str
    device: str
    prompt: Click | None = None


class PrepareCorrector(Request, frozen=True):
    """Needs the CT. Does all that would make the first correction slower than the others."""

    reply = None
    model: str
    device: str


class Correct(Request, frozen=True):
    """Needs the CT. The fields are the arguments of `Segmenter.correct`."""

    reply = Corrected
    model: str
    device: str
    mask: Volume
    prompt: Prompt
    earlier: tuple[Prompt, ...]
    node: bool
    avoid: tuple[Volume, ...]


class Straighten(Request, frozen=True):
    """Needs the CT. Puts its slices where they were acquired."""

    reply = Volume
    origins_lps_mm: np.ndarray


class DescribeScan(Request, frozen=True):
    """Needs the CT. This way the worker never holds more than one whole phase."""

    reply = ScanDescription
    masks: tuple[Volume, ...] = ()
    contours: tuple[Segment, ...] = ()


class ListPhases(Request, frozen=True):
    """Reads the headers of these DICOM files."""

    reply = DicomPhases
    files: tuple[str, ...]


class ReadPhase(Request, frozen=True):
    reply = Volume
    volume: DicomVolume


class CheckPhases(Request, frozen=True):
    reply = tuple[Caution, ...]
    phases: Phases


class CheckProjection(Request, frozen=True):
    """Answers with why the scan is not the phases' average or MIP, or with nothing."""

    reply = str
    kind: str
    scan: ScanSummary
    phases: Phases
    is_whole_breath: bool


class CheckPlanningScan(Request, frozen=True):
    reply = None
    label: str
    scan: ScanSummary
    phases: Phases
    no_projection: str


class CarryToPhases(Request, frozen=True):
    """`parts` are from `DescribeScan`, in breathing order. The mask is on the one at index `start`."""

    reply = tuple[Arrival, ...]
    model: str
    device: str
    parts: tuple[Volume, ...]
    start: int
    mask: Volume
    midline_x_mm: float | None


class CarryToScan(Request, frozen=True):
    """Needs the CT to carry to. The contour is on `source`, which is as Slicer holds it."""

    reply = Carried
    model: str
    device: str
    source: Volume
    contour: Segment


class Compare(Request, frozen=True):
    reply = Comparison
    listing: Listing
    references: tuple[Segment, ...]
    use: ReferenceUse = ReferenceUse()


class FindConcerns(Request, frozen=True):
    """Needs the CT."""

    reply = tuple[Concern, ...]
    record: Record
    image_key: str


class ExportPhase(Request, frozen=True):
    """Needs that phase's CT. Writes nothing: `ExportReview` does."""

    reply = PhaseOutcome
    listing: Listing
    number: int
    options: ExportOptions


class ExportReview(Request, frozen=True):
    """Needs the CT."""

    reply = ExportOutcome
    content: ExportContent
    options: ExportOptions


class FindContourFiles(Request, frozen=True):
    """Needs the CT. Looks beside its files, and among `candidate_paths`."""

    reply = tuple[ContourFileChoice, ...]
    candidate_paths: tuple[str, ...]


class ReadContours(Request, frozen=True):
    """Needs the CT."""

    reply = ContoursRead
    paths: tuple[str, ...]


class CalibratePet(Request, frozen=True):
    """`pet` has the voxels as Slicer holds them."""

    reply = PetCalibration
    pet: Volume
    dicom_paths: tuple[str, ...]


class FindUptakeLimit(Request, frozen=True):
    reply = UptakeLimit
    mask: Volume
    suv: Volume
    percent: float


class ListBatch(Request, frozen=True):
    reply = tuple[WorklistRow, ...]
    batch: str


class ReadCase(Request, frozen=True):
    reply = CaseReading
    batch: str
    name: str


class StampCase(Request, frozen=True):
    reply = str
    batch: str
    name: str


class CheckModel(Request, frozen=True):
    """Answers with the model's name."""

    reply = str
    folder: str


class FetchSample(Request, frozen=True):
    reply = Sample
    folder: str


class ForgetCt(Request, frozen=True):
    reply = None
