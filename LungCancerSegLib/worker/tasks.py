"""The function that does each kind of job, and `JOBS`, the table of them. Runs only in the worker.

DICOM, registration and worklist code is imported by the jobs that need it, so that the first search starts sooner.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from LungCancerSegLib.analysis.contours import kept_percent
from LungCancerSegLib.analysis.measurements import measure
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.errors import HeldBack, InputError
from LungCancerSegLib.files.contours.belonging import check_same_scan
from LungCancerSegLib.files.contours.contour_set import ContourFileChoice
from LungCancerSegLib.files.contours.read_segments import observer_names, read_segments
from LungCancerSegLib.files.ct import Scan, case_name, read_ct, read_series
from LungCancerSegLib.files.pet_calibration import calibrate
from LungCancerSegLib.files.phase_names import UnnamedPhases
from LungCancerSegLib.imaging.hounsfield import as_hounsfield
from LungCancerSegLib.imaging.resample import mask_on
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.motion.carried import Carried, needed_part
from LungCancerSegLib.motion.phase_checks import ScanSummary, check_phases, require_planning_scan, why_no_projection
from LungCancerSegLib.networks.catalogue import DEFAULT_MODEL
from LungCancerSegLib.networks.devices import choose_backend
from LungCancerSegLib.networks.model import Model, load_model
from LungCancerSegLib.pipeline.contour_warnings import with_contour_warnings
from LungCancerSegLib.pipeline.correction.limiting import uptake_limit
from LungCancerSegLib.pipeline.result import Progress, Result
from LungCancerSegLib.pipeline.segmenter import Segmenter
from LungCancerSegLib.review.comparison import compare_review
from LungCancerSegLib.review.export.checklist import check_review
from LungCancerSegLib.review.export.contour_checks import Unacknowledged
from LungCancerSegLib.review.export.export_folder import export_phase, export_review
from LungCancerSegLib.review.phases.phase_rules import CarriedContour
from LungCancerSegLib.review.record import MaskWithProbability
from LungCancerSegLib.review.worklist_case import WorklistRow
from LungCancerSegLib.worker import jobs


class Worker:
    """What lasts from job to job: the CT, so that a click costs no transfer and no hash, and the loaded models.

    The job under way reports through `progress`, which also raises once that job is cancelled.
    """

    progress: Progress

    def __init__(self, new_segmenter: Callable[[Model, str], Segmenter] = Segmenter) -> None:
        self._new_segmenter = new_segmenter
        self._held: jobs.LoadedCt | Scan | None = None
        self._model_and_device = ("", "")
        self._segmenters: dict[str, Segmenter] = {}

    def answer(self, request: jobs.Request, progress: Progress) -> object:
        self.progress = progress
        return JOBS[type(request)](self, request)

    def hold(self, ct: jobs.LoadedCt | None) -> None:
        self._held = ct

    def release_gpu(self) -> None:
        for segmenter in self._segmenters.values():
            segmenter.release_gpu()

    @property
    def scan(self) -> Scan:
        """The CT that is held, in HU, and with its DICOM series if it has one."""
        assert self._held is not None, "The client sends the CT with the first job that needs it"
        if isinstance(self._held, jobs.LoadedCt):
            self._held = _as_scan(self._held)
        return self._held

    def segmenter(self, model: str, device: str, for_click: bool = False) -> Segmenter:
        """The segmenter of that model. For a click, it is the default model's if that model takes no clicks."""
        if (model, device) != self._model_and_device:
            self._model_and_device, self._segmenters = (model, device), {}
        if model not in self._segmenters:
            self._segmenters[model] = self._new_segmenter(load_model(model), device)
        if for_click and self._segmenters[model].model.manifest.click is None:
            model = DEFAULT_MODEL
            self._segmenters[model] = self._segmenters.get(model) or self._new_segmenter(load_model(model), device)
        return self._segmenters[model]


def _as_scan(loaded: jobs.LoadedCt) -> Scan:
    ct = as_hounsfield(loaded.volume)
    if not loaded.dicom_paths:
        return Scan(ct)
    from LungCancerSegLib.files.dicom.images.matching import as_loaded_from

    return as_loaded_from(ct, [Path(path) for path in loaded.dicom_paths])


def _warm_up(worker: Worker, request: jobs.WarmUp) -> str:
    segmenter = worker.segmenter(request.model, request.device)
    segmenter.warm_up()
    return segmenter.device


def _run_model(worker: Worker, request: jobs.RunModel) -> Result:
    scan, click = worker.scan, request.prompt
    segmenter = worker.segmenter(request.model, request.device, for_click=click is not None)
    if click:
        return segmenter.segment_at(scan, click.point_lps_mm, worker.progress)
    return segmenter.segment(scan, worker.progress)


def _prepare_corrector(worker: Worker, request: jobs.PrepareCorrector) -> None:
    _ = worker.scan  # converts the CT now, and not during the first correction
    worker.segmenter(request.model, request.device).warm_up_corrector()


def _correct(worker: Worker, request: jobs.Correct) -> jobs.Corrected | str:
    try:
        done = worker.segmenter(request.model, request.device).correct(
            worker.scan,
            request.mask,
            request.prompt,
            request.earlier,
            node=request.node,
            avoid=request.avoid,
            confirmed=request.confirmed,
        )
    except HeldBack as reason:
        return str(reason)
    with_probability = MaskWithProbability(done.mask, kept_percent(done.probability, done.mask))
    return jobs.Corrected(with_probability, done.split_off, done.model_sha256)


def _straighten(worker: Worker, request: jobs.Straighten) -> Volume:
    from LungCancerSegLib.files.dicom.images.stack import restacked

    return restacked(worker.scan.ct, request.origins_lps_mm)


def _find_lungs(_: Worker, request: jobs.FindLungs) -> Volume | None:
    chest = Scan(as_hounsfield(request.ct)).chest
    return chest.smooth_lungs() if chest else None


def _fetch_sample(worker: Worker, request: jobs.FetchSample) -> jobs.Sample:
    from LungCancerSegLib.files.sample import CREDIT, fetch_sample

    ct_folder = fetch_sample(Path(request.folder), worker.progress)
    scan = read_ct(ct_folder)
    files = sorted((ct_folder.parent / "rtstruct").glob("*.dcm"))
    tumours = [s for file in files for s in read_segments(file, scan) if s.name.upper().startswith("GTV")]
    return jobs.Sample(scan.ct, tuple(tumours), str(ct_folder), CREDIT)


def _list_phases(_: Worker, request: jobs.ListPhases) -> jobs.DicomPhases:
    from LungCancerSegLib.files.dicom.images.phases import arrange_series
    from LungCancerSegLib.files.dicom.images.tree import scan_tree

    series = scan_tree(*map(Path, request.files)).series
    volumes = tuple(jobs.DicomVolume(tuple(map(str, each.files)), each.selector) for each in series)
    has_repeats = any(each.mixes_phases or each.selector != each.uid for each in series)
    try:
        return jobs.DicomPhases(volumes, arrange_series(series), has_repeats=has_repeats)
    except InputError as error:
        return jobs.DicomPhases(volumes, None, str(error), isinstance(error, UnnamedPhases), has_repeats)


def _read_phase(_: Worker, request: jobs.ReadPhase) -> Volume:
    from LungCancerSegLib.files.dicom.images.tree import scan_tree

    volume = request.volume
    found = scan_tree(*map(Path, volume.files)).series
    own = [series for series in found if len(found) == 1 or series.selector == volume.selector]
    if not own or len(own[0].files) < len(volume.files):
        raise InputError("The 4D-CT's DICOM files have changed or gone. Import them again.")
    return read_series(own[0]).ct


def _describe_scan(worker: Worker, request: jobs.DescribeScan) -> jobs.ScanDescription:
    scan = worker.scan
    parts = tuple(needed_part(scan.ct, mask) for mask in request.masks)
    doubts = tuple(with_contour_warnings(contour, scan.ct, scan.chest).warnings for contour in request.contours)
    return jobs.ScanDescription(scan.identity, scan.warnings, parts, ScanSummary.of(scan), doubts)


def _carry_to_phases(worker: Worker, request: jobs.CarryToPhases) -> tuple[CarriedContour, ...]:
    from LungCancerSegLib.motion.carrying import carry_to_phases

    segmenter = worker.segmenter(request.model, request.device)
    carried = carry_to_phases(request.parts, request.start, request.mask, segmenter, worker.progress)
    pairs = zip(carried, request.parts, strict=True)
    return tuple(CarriedContour(each, measure(each.mask, part, request.midline_x_mm)) for each, part in pairs)


def _carry_to_scan(worker: Worker, request: jobs.CarryToScan) -> Carried:
    from LungCancerSegLib.motion.other_scan import carry_to_scan

    segmenter = worker.segmenter(request.model, request.device)
    result = carry_to_scan(as_hounsfield(request.source), request.contour, worker.scan, segmenter, worker.progress)
    return replace(result.carried, warnings=result.segment.warnings)


def _find_contour_files(worker: Worker, request: jobs.FindContourFiles) -> tuple[ContourFileChoice, ...]:
    series = worker.scan.series
    if series is None:
        return ()
    from LungCancerSegLib.files.dicom.structure_sets import contour_files_of

    return contour_files_of(series, map(Path, request.candidate_paths))


def _read_contours(worker: Worker, request: jobs.ReadContours) -> jobs.ContoursRead:
    scan, paths = worker.scan, request.paths
    warnings: list[Caution] = []
    segments: list[Segment] = []
    names, contour_sets = observer_names([Path(path) for path in paths]), {}
    for number, (path, name) in enumerate(zip(paths, names, strict=True)):
        worker.progress("Reading", number / len(paths))
        contour_sets[name] = read_segments(path, scan, warnings.append)
        placed = (replace(s, mask=mask_on(s.mask, scan.ct.grid)) for s in contour_sets[name])
        found = [segment for segment in placed if segment.mask.array.any()]
        if not found:
            raise InputError(f"{Path(path).name} has no contour on this CT. Choose another file.")
        if len(paths) > 1:
            found = [s.renamed(name if len(found) == 1 else f"{name}: {s.name}") for s in found]
        segments += found
    check_same_scan(contour_sets, were_read_with_ct=True)
    files = _find_contour_files(worker, jobs.FindContourFiles(paths))
    titles = [file.title for file in files if file.path in paths] or [case_name(Path(paths[0]))]
    title = titles[0] if len(paths) == 1 else f"{len(paths)} contour files"
    return jobs.ContoursRead(title, tuple(segments), len(segments) == len(paths), tuple(dict.fromkeys(warnings)), files)


def _export_phase(worker: Worker, request: jobs.ExportPhase) -> jobs.PhaseOutcome:
    from LungCancerSegLib.files.contours.dicom_export import LossOnMissingSlices

    try:
        return jobs.PhaseOutcome(export_phase(request.listing, request.number, worker.scan, request.options))
    except LossOnMissingSlices as loss:
        return jobs.PhaseOutcome(None, loss.warnings)


def _export_review(worker: Worker, request: jobs.ExportReview) -> jobs.ExportOutcome:
    from LungCancerSegLib.files.contours.dicom_export import LossOnMissingSlices

    try:
        folder, warnings = export_review(request.content, worker.scan, request.options)
    except Unacknowledged as error:
        return jobs.ExportOutcome("", (), error.concerns)
    except LossOnMissingSlices as loss:
        return jobs.ExportOutcome("", loss.warnings)
    return jobs.ExportOutcome(str(folder), warnings)


def _has_series(worker: Worker, request: jobs.HasSeries) -> bool:
    from LungCancerSegLib.files.dicom.images.matching import source_series

    scan = worker.scan
    try:
        return bool(scan.series or source_series(scan.ct, Path(request.dicom_folder)))
    except InputError:
        return False


def _list_batch(_: Worker, request: jobs.ListBatch) -> Sequence[WorklistRow]:
    from LungCancerSegLib.review.worklist import worklist_rows

    return worklist_rows(request.batch)


def _read_case(_: Worker, request: jobs.ReadCase) -> jobs.CaseReading:
    from LungCancerSegLib.review.worklist import case_stamp, read_case

    stamp = case_stamp(request.batch, request.name)  # first, so that a change during the reading is noticed
    return jobs.CaseReading(read_case(request.batch, request.name), stamp)


def _stamp_case(_: Worker, request: jobs.StampCase) -> str:
    from LungCancerSegLib.review.worklist import case_stamp

    return case_stamp(request.batch, request.name)


JOBS: dict[type[jobs.Request], Callable[[Worker, Any], object]] = {
    jobs.WarmUp: _warm_up,
    jobs.TryGpu: lambda *_: choose_backend("cuda")[0].description,
    jobs.CheckModel: lambda _, job: load_model(Path(job.folder)).name,
    jobs.RunModel: _run_model,
    jobs.PrepareCorrector: _prepare_corrector,
    jobs.Correct: _correct,
    jobs.Straighten: _straighten,
    jobs.ForgetCt: lambda worker, _: worker.hold(None),
    jobs.FetchSample: _fetch_sample,
    jobs.ListPhases: _list_phases,
    jobs.ReadPhase: _read_phase,
    jobs.CheckPhases: lambda _, job: check_phases(job.phases),
    jobs.CheckProjection: lambda _, job: why_no_projection(job.kind, job.scan, job.phases, job.is_whole_breath),
    jobs.CheckPlanningScan: lambda _, job: require_planning_scan(job.label, job.scan, job.phases, job.no_projection),
    jobs.DescribeScan: _describe_scan,
    jobs.CarryToPhases: _carry_to_phases,
    jobs.CarryToScan: _carry_to_scan,
    jobs.CalibratePet: lambda _, job: calibrate(job.pet, [Path(path) for path in job.dicom_paths]),
    jobs.FindLungs: _find_lungs,
    jobs.FindUptakeLimit: lambda _, job: uptake_limit(job.mask, job.suv, job.percent),
    jobs.HasSeries: _has_series,
    jobs.FindContourFiles: _find_contour_files,
    jobs.ReadContours: _read_contours,
    jobs.Compare: lambda _, job: compare_review(job.listing, job.references, job.use),
    jobs.FindConcerns: lambda worker, job: check_review(job.record, job.image_key, worker.scan).concerns,
    jobs.ExportPhase: _export_phase,
    jobs.ExportReview: _export_review,
    jobs.ListBatch: _list_batch,
    jobs.ReadCase: _read_case,
    jobs.StampCase: _stamp_case,
}
