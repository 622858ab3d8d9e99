"""The requests that the worker takes, and their replies. `tasks.JOBS` has the function that answers each."""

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
from LungCancerSegLib.review.phases.phase_rules import CarriedContour
from LungCancerSegLib.review.record import MaskWithProbability, Record
from LungCancerSegLib.review.worklist_case import WorklistCase, WorklistRow


@dataclass(frozen=True)
class LoadedCt:
    """A CT's voxels as Slicer holds them, and the DICOM files or folder that they came from, if that is known."""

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
    """The result of an export. Without a `folder`, it was stopped by `concerns`, or by the losses in `warnings`."""

    folder: str
    warnings: tuple[Caution, ...]
    concerns: tuple[Concern, ...] = ()


@dataclass(frozen=True)
class ContoursRead:
    """Chosen files' contours, with a `title` for their segmentation. `files` are all the CT's RTSTRUCTs and SEGs."""

    title: str
    segments: tuple[Segment, ...]
    has_one_contour_per_file: bool
    warnings: tuple[Caution, ...]
    files: tuple[ContourFileChoice, ...]


@dataclass(frozen=True)
class CaseReading:
    """A case of a batch. `stamp` is what `StampCase` answers for as long as the case's files are untouched."""

    case: WorklistCase
    stamp: str


@dataclass(frozen=True)
class Corrected:
    """A contour after a correction, and any part that was split off. `model_sha256` is empty if no network ran."""

    with_probability: MaskWithProbability
    split_off: Volume | None
    model_sha256: str


@dataclass(frozen=True)
class ScanDescription:
    """What carrying contours needs to know of one scan.

    `parts` are the regions of it, in HU, that carrying each of the request's `masks` reads. `doubts` has all the
    warnings of each of the request's `contours`.
    """

    identity: ScanIdentity
    warnings: tuple[Caution, ...]
    parts: tuple[Volume, ...]
    summary: ScanSummary
    doubts: tuple[tuple[Caution, ...], ...]


@dataclass(frozen=True)
class DicomVolume:
    """The files of one volume. `selector` tells it from other volumes in the same files, as in a multi-frame file."""

    files: tuple[str, ...]
    selector: str


@dataclass(frozen=True)
class DicomPhases:
    """The volumes in some DICOM files, and their `arrangement` as a 4D-CT, which has indices into `volumes`.

    Without an arrangement, `error` says why, and `is_unnamed` whether the headers only fail to give an order.
    `has_repeats` says whether a series holds more than one volume.
    """

    volumes: tuple[DicomVolume, ...] = ()
    arrangement: Arrangement | None = None
    error: str = ""
    is_unnamed: bool = False
    has_repeats: bool = False


@dataclass(frozen=True)
class PhaseOutcome:
    """One phase's export. Without `files`, a part of a contour lies on missing slices, and `losses` says how much."""

    files: PhaseFiles | None
    losses: tuple[Caution, ...] = ()


class Request(msgspec.Struct, frozen=True, tag=True):
    """A job for the worker. `reply` is the type of its answer. If it needs the CT, set `ct` on its `Job`."""

    reply: ClassVar[Any]


class WarmUp(Request, frozen=True):
    """Loads the model, and answers with the device. `model` is a shipped model's name or a folder."""

    reply = str
    model: str
    device: str


class TryGpu(Request, frozen=True):
    """Runs a trial convolution on the NVIDIA card, and answers with the card's name."""

    reply = str


class RunModel(Request, frozen=True):
    """Searches the whole CT, or outlines the lesion at the prompt. Needs the CT."""

    reply = Result
    model: str
    device: str
    prompt: Click | None = None


class PrepareCorrector(Request, frozen=True):
    """Does all that would make the first correction slower than the others. Needs the CT."""

    reply = None
    model: str
    device: str


class Correct(Request, frozen=True):
    """Corrects a contour. The fields are the arguments of `Segmenter.correct`. Needs the CT.

    If the prompt is held back, the reply is the reason.
    """

    reply = Corrected | str
    model: str
    device: str
    mask: Volume
    prompt: Prompt
    earlier: tuple[Prompt, ...]
    node: bool
    avoid: tuple[Volume, ...]
    confirmed: bool = False


class Straighten(Request, frozen=True):
    """Puts the CT's slices where they were acquired. Needs the CT."""

    reply = Volume
    origins_lps_mm: np.ndarray


class DescribeScan(Request, frozen=True):
    """Describes one image of a 4D-CT, so that the worker never holds more than one whole phase. Needs the CT."""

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
    """Answers with why the scan is not the phases' average or MIP, or with an empty string if it is."""

    reply = str
    kind: str
    scan: ScanSummary
    phases: Phases
    is_whole_breath: bool


class CheckPlanningScan(Request, frozen=True):
    """Fails unless the IGTV of these phases may be put on the scan."""

    reply = None
    label: str
    scan: ScanSummary
    phases: Phases
    no_projection: str


class CarryToPhases(Request, frozen=True):
    """Carries the mask from the phase at index `start`. `parts` are from `DescribeScan`, in breathing order."""

    reply = tuple[CarriedContour, ...]
    model: str
    device: str
    parts: tuple[Volume, ...]
    start: int
    mask: Volume
    midline_x_mm: float | None


class CarryToScan(Request, frozen=True):
    """Carries a contour from `source`, whose voxels are as Slicer holds them. Needs the CT to carry it to."""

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
    """Runs the check before export on the record's image `image_key`. Needs that CT."""

    reply = tuple[Concern, ...]
    record: Record
    image_key: str


class ExportPhase(Request, frozen=True):
    """Makes one phase's files, for `ExportReview` to write. Needs that phase's CT."""

    reply = PhaseOutcome
    listing: Listing
    number: int
    options: ExportOptions


class ExportReview(Request, frozen=True):
    """Writes the export's folder. Needs the CT."""

    reply = ExportOutcome
    content: ExportContent
    options: ExportOptions


class HasSeries(Request, frozen=True):
    """Tells whether the folder holds the series that a DICOM export of the CT would refer to. Needs the CT."""

    reply = bool
    dicom_folder: str


class FindContourFiles(Request, frozen=True):
    """Finds the CT's RTSTRUCTs and SEGs beside its files, and among `candidate_paths`. Needs the CT."""

    reply = tuple[ContourFileChoice, ...]
    candidate_paths: tuple[str, ...]


class ReadContours(Request, frozen=True):
    """Reads the contours that are not empty. Those of several files are named after their files. Needs the CT."""

    reply = ContoursRead
    paths: tuple[str, ...]


class CalibratePet(Request, frozen=True):
    """Finds how to convert a PET to SUV. `pet` has the voxels as Slicer holds them."""

    reply = PetCalibration
    pet: Volume
    dicom_paths: tuple[str, ...]


class FindLungs(Request, frozen=True):
    """Finds rough lungs for the 3D view. `ct` may be a coarse copy."""

    reply = Volume | None
    ct: Volume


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
    """Loads a model's folder to check it, and answers with the model's name."""

    reply = str
    folder: str


class FetchSample(Request, frozen=True):
    reply = Sample
    folder: str


class ForgetCt(Request, frozen=True):
    reply = None
