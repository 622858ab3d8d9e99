"""Doing each kind of job. Runs only in the worker."""

from functools import cached_property
from pathlib import Path

from LungCancerSegLib.files.ct import read_ct
from LungCancerSegLib.files.segmentations import read_segments
from LungCancerSegLib.imaging.hounsfield import as_hounsfield
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.networks.catalogue import DEFAULT_MODEL
from LungCancerSegLib.networks.model import load_model
from LungCancerSegLib.pipeline.result import Progress
from LungCancerSegLib.pipeline.segmenter import Segmenter
from LungCancerSegLib.review.comparison import compare_review
from LungCancerSegLib.review.export import export_review
from LungCancerSegLib.review.record import Run
from LungCancerSegLib.worker import jobs


class _HeldCt:
    """Kept between jobs, so that a click costs no transfer and no hash."""

    def __init__(self, volume: Volume) -> None:
        self._volume = volume

    @cached_property
    def hounsfield(self) -> Volume:
        self._volume = as_hounsfield(self._volume)
        return self._volume

    @cached_property
    def sha256(self) -> str:
        return self.hounsfield.sha256()


class Tasks:
    def __init__(self) -> None:
        self._held: _HeldCt | None = None
        self._choice = ("", "")
        self._segmenters: dict[str, Segmenter] = {}

    def hold(self, ct: Volume | None) -> None:
        self._held = _HeldCt(ct) if ct else None

    def rest(self) -> None:
        for segmenter in self._segmenters.values():
            segmenter.release_gpu()

    def answer(self, request: jobs.AnyRequest, progress: Progress) -> object:
        match request:
            case jobs.WarmUp(model, device):
                segmenter = self._segmenter(model, device)
                segmenter.warm_up()
                return segmenter.device
            case jobs.Search():
                return self._search(request, progress)
            case jobs.Straighten(origins_lps_mm):
                from LungCancerSegLib.files.dicom.stack import restacked

                return restacked(self._ct.hounsfield, origins_lps_mm)
            case jobs.Compare(record, references):
                return compare_review(record, references)
            case jobs.Export(record, references, parent, formats, dicom):
                folder, warnings = export_review(
                    record, self._ct.hounsfield, references, Path(parent), formats, Path(dicom)
                )
                return str(folder), warnings
            case jobs.CheckModel(folder):
                return load_model(Path(folder)).name
            case jobs.FetchSample(folder):
                return _sample(Path(folder), progress)
            case jobs.ForgetCt():
                self.hold(None)
        return None

    @property
    def _ct(self) -> _HeldCt:
        assert self._held is not None, "The client sends the CT with the first job that needs it"
        return self._held

    def _segmenter(self, model: str, device: str, for_click: bool = False) -> Segmenter:
        """The default model answers the clicks of a model that has no way to."""
        if (model, device) != self._choice:
            self._choice, self._segmenters = (model, device), {}
        if model not in self._segmenters:
            self._segmenters[model] = Segmenter(load_model(model), device)
        if for_click and self._segmenters[model].model.manifest.click is None:
            model = DEFAULT_MODEL
            self._segmenters[model] = self._segmenters.get(model) or Segmenter(load_model(model), device)
        return self._segmenters[model]

    def _search(self, request: jobs.Search, progress: Progress) -> Run:
        click, ct = request.click_lps_mm, self._ct.hounsfield
        segmenter = self._segmenter(request.model, request.device, for_click=click is not None)
        result = segmenter.segment(ct, progress) if click is None else segmenter.segment_at(ct, click, progress)
        return Run.of(result, self._ct.sha256, click)


def _sample(folder: Path, progress: Progress) -> jobs.Sample:
    from LungCancerSegLib.files.sample import CREDIT, fetch_sample

    ct_folder = fetch_sample(folder, progress)
    scan = read_ct(ct_folder)
    files = sorted((ct_folder.parent / "rtstruct").glob("*.dcm"))
    tumours = [s for file in files for s in read_segments(file, scan) if s.name.upper().startswith("GTV")]
    return jobs.Sample(scan.ct, tuple(tumours), str(ct_folder), CREDIT)
