"""Doing each kind of job. Runs only in the worker."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol, cast

from LungCancerSegLib.analysis.contours import kept_percent
from LungCancerSegLib.files.contours.read_segments import read_segments
from LungCancerSegLib.files.ct import Scan, read_ct
from LungCancerSegLib.imaging.hounsfield import as_hounsfield
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.networks.catalogue import DEFAULT_MODEL
from LungCancerSegLib.networks.devices import choose_backend
from LungCancerSegLib.networks.model import Model, load_model
from LungCancerSegLib.pipeline.correction.corrector import Correction
from LungCancerSegLib.pipeline.prompts import Prompt
from LungCancerSegLib.pipeline.result import Progress, Result
from LungCancerSegLib.pipeline.segmenter import Segmenter
from LungCancerSegLib.review.comparison import compare_review
from LungCancerSegLib.review.export.checklist import concerns_of
from LungCancerSegLib.review.export.contour_checks import Unacknowledged
from LungCancerSegLib.review.export.export_folder import export_phase, export_review
from LungCancerSegLib.review.record import MaskWithProbability
from LungCancerSegLib.worker import jobs
from LungCancerSegLib.worker.contour_reading import find_contour_files, read_contours
from LungCancerSegLib.worker.pet_tasks import answer_about_pet
from LungCancerSegLib.worker.phase_tasks import answer_about_phases


class Segmenting(Protocol):
    """What the worker needs of a `Segmenter`."""

    @property
    def model(self) -> Model: ...
    @property
    def device(self) -> str: ...
    def warm_up(self) -> None: ...
    def warm_up_corrector(self) -> None: ...
    def release_gpu(self) -> None: ...
    def segment(self, ct: Scan, progress: Progress) -> Result: ...
    def segment_at(self, ct: Scan, point_lps_mm: Sequence[float], progress: Progress) -> Result: ...
    def correct(
        self, ct: Scan, mask: Volume, prompt: Prompt, earlier: Sequence[Prompt], *, node: bool, avoid: Sequence[Volume]
    ) -> Correction: ...


class Tasks:
    def __init__(self, new_segmenter: Callable[[Model, str], Segmenting] = Segmenter) -> None:
        self._new_segmenter = new_segmenter
        self._held: jobs.LoadedCt | Scan | None = None
        self._choice = ("", "")
        self._segmenters: dict[str, Segmenting] = {}

    def hold(self, ct: jobs.LoadedCt | None) -> None:
        """Keeps the CT between jobs, so that a click costs no transfer and no hash."""
        self._held = ct

    def rest(self) -> None:
        for segmenter in self._segmenters.values():
            segmenter.release_gpu()

    def answer(self, request: jobs.AnyRequest, progress: Progress) -> object:
        match request:
            case _ if isinstance(request, jobs.ReviewRequest):
                return self._serve_review(request, progress)
            case _ if isinstance(request, jobs.BatchRequest):
                return _read_batch(request)
            case _ if isinstance(request, jobs.CarryRequest):
                return self._carry(request, progress)
            case _ if isinstance(request, jobs.PhaseRequest):
                return answer_about_phases(request)
            case _ if isinstance(request, jobs.PetRequest):
                return answer_about_pet(request)
            case jobs.WarmUp() | jobs.RunModel() | jobs.PrepareCorrector() | jobs.Correct():
                return self._ask_model(request, progress)
        return self._do_chore(request, progress)

    def _do_chore(self, request: jobs.AnyRequest, progress: Progress) -> object:
        match request:
            case jobs.TryGpu():
                return choose_backend("cuda")[0].description
            case jobs.Straighten(origins_lps_mm):
                from LungCancerSegLib.files.dicom.images.stack import restacked

                return restacked(self._scan.ct, origins_lps_mm)
            case jobs.CheckModel(folder):
                return load_model(Path(folder)).name
            case jobs.FetchSample(folder):
                return _sample(Path(folder), progress)
            case jobs.ForgetCt():
                self.hold(None)
        return None

    def _serve_review(self, request: jobs.ReviewRequest, progress: Progress) -> object:
        match request:
            case jobs.Compare(listing, references, use):
                return compare_review(listing, references, use)
            case jobs.FindConcerns(listing, record):
                return concerns_of(listing, self._scan.ct, self._scan.warnings, record)
            case jobs.ExportPhase():
                return self._export_phase(request)
            case jobs.FindContourFiles(candidate_paths):
                return find_contour_files(self._scan, candidate_paths)
            case jobs.ReadContours(paths):
                return read_contours(self._scan, paths, progress)
            case jobs.ExportReview():
                return self._export(request)

    def _carry(self, request: jobs.CarryRequest, progress: Progress) -> object:
        from LungCancerSegLib.worker import carry_tasks

        if isinstance(request, jobs.DescribeScan):
            return carry_tasks.describe(self._scan, request)
        segmenter = cast(Segmenter, self._segmenter(request.model, request.device))
        if isinstance(request, jobs.CarryToPhases):
            return carry_tasks.to_phases(request, segmenter, progress)
        return carry_tasks.to_scan(self._scan, request, segmenter, progress)

    def _ask_model(self, request: jobs.AnyRequest, progress: Progress) -> object:
        match request:
            case jobs.WarmUp(model, device):
                segmenter = self._segmenter(model, device)
                segmenter.warm_up()
                return segmenter.device
            case jobs.RunModel():
                return self._run_model(request, progress)
            case jobs.PrepareCorrector(model, device):
                _ = self._scan
                self._segmenter(model, device).warm_up_corrector()
            case jobs.Correct():
                return self._correct(request)
        return None

    @property
    def _scan(self) -> Scan:
        assert self._held is not None, "The client sends the CT with the first job that needs it"
        if isinstance(self._held, jobs.LoadedCt):
            self._held = _described(self._held)
        return self._held

    def _segmenter(self, model: str, device: str, for_click: bool = False) -> Segmenting:
        """The default model answers the clicks of a model that has no way to."""
        if (model, device) != self._choice:
            self._choice, self._segmenters = (model, device), {}
        if model not in self._segmenters:
            self._segmenters[model] = self._new_segmenter(load_model(model), device)
        if for_click and self._segmenters[model].model.manifest.click is None:
            model = DEFAULT_MODEL
            self._segmenters[model] = self._segmenters.get(model) or self._new_segmenter(load_model(model), device)
        return self._segmenters[model]

    def _correct(self, request: jobs.Correct) -> jobs.Corrected:
        done = self._segmenter(request.model, request.device).correct(
            self._scan, request.mask, request.prompt, request.earlier, node=request.node, avoid=request.avoid
        )
        with_probability = MaskWithProbability(done.mask, kept_percent(done.probability, done.mask))
        return jobs.Corrected(with_probability, done.split_off, done.model_sha256)

    def _export(self, request: jobs.ExportReview) -> jobs.ExportOutcome:
        from LungCancerSegLib.files.contours.dicom_export import LossOnMissingSlices

        try:
            folder, warnings = export_review(
                request.listing,
                self._scan,
                request.references,
                Path(request.parent_folder),
                request.dicom_formats,
                Path(request.dicom_folder),
                request.accept_loss,
                into=Path(request.into) if request.into else None,
                acknowledged=request.acknowledged,
                reference_use=request.reference_use,
                record=request.record,
                phase_files=request.phase_files,
                pet=request.pet,
            )
        except Unacknowledged as refusal:
            return jobs.ExportOutcome("", (), refusal.concerns)
        except LossOnMissingSlices as loss:
            return jobs.ExportOutcome("", loss.cautions)
        return jobs.ExportOutcome(str(folder), warnings)

    def _export_phase(self, request: jobs.ExportPhase) -> jobs.PhaseOutcome:
        from LungCancerSegLib.files.contours.dicom_export import LossOnMissingSlices

        dicom = request.dicom_formats, Path(request.dicom_folder), request.accept_loss
        try:
            return jobs.PhaseOutcome(export_phase(request.listing, request.number, self._scan, *dicom))
        except LossOnMissingSlices as loss:
            return jobs.PhaseOutcome(None, loss.cautions)

    def _run_model(self, request: jobs.RunModel, progress: Progress) -> Result:
        scan, click = self._scan, request.prompt
        segmenter = self._segmenter(request.model, request.device, for_click=click is not None)
        return segmenter.segment_at(scan, click.point_lps_mm, progress) if click else segmenter.segment(scan, progress)


def _described(loaded: jobs.LoadedCt) -> Scan:
    ct = as_hounsfield(loaded.volume)
    if not loaded.dicom_paths:
        return Scan(ct)
    from LungCancerSegLib.files.dicom.images.matching import as_loaded_from

    return as_loaded_from(ct, [Path(path) for path in loaded.dicom_paths])


def _read_batch(request: jobs.BatchRequest) -> object:
    from LungCancerSegLib.worklist.batch_listing import case_stamp, read_case, worklist_rows

    if isinstance(request, jobs.ListBatch):
        return worklist_rows(request.batch)
    stamp = case_stamp(request.batch, request.name)
    if isinstance(request, jobs.StampCase):
        return stamp
    return jobs.CaseReading(read_case(request.batch, request.name), stamp)


def _sample(folder: Path, progress: Progress) -> jobs.Sample:
    from LungCancerSegLib.files.sample import CREDIT, fetch_sample

    ct_folder = fetch_sample(folder, progress)
    scan = read_ct(ct_folder)
    files = sorted((ct_folder.parent / "rtstruct").glob("*.dcm"))
    tumours = [s for file in files for s in read_segments(file, scan) if s.name.upper().startswith("GTV")]
    return jobs.Sample(scan.ct, tuple(tumours), str(ct_folder), CREDIT)
