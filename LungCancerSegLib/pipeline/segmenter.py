"""The library's main entry: a CT goes in, ranked candidates come out."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contours.belonging import check_record
from LungCancerSegLib.files.contours.conventions import role_of
from LungCancerSegLib.files.contours.labelmaps import empty_mask, mask_within
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.imaging.anatomy import Chest, find_chest
from LungCancerSegLib.imaging.hounsfield import as_hounsfield
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.networks.backend import Backend
from LungCancerSegLib.networks.loaded_model import LoadedModel
from LungCancerSegLib.networks.model import Model, load_model
from LungCancerSegLib.pipeline.contour_warnings import cavity_of
from LungCancerSegLib.pipeline.correction.corrector import Correction, Corrector
from LungCancerSegLib.pipeline.correction.refinement import Refinement
from LungCancerSegLib.pipeline.inference import Inference, Outline
from LungCancerSegLib.pipeline.prompts import Click, Prompt
from LungCancerSegLib.pipeline.ranking import rank_candidates
from LungCancerSegLib.pipeline.recipes.click import outline_at
from LungCancerSegLib.pipeline.recipes.dispatch import run_recipe
from LungCancerSegLib.pipeline.result import Progress, Result
from LungCancerSegLib.pipeline.scan_warnings import quality_warnings, search_warnings

_GIVEN_LUNGS = Caution("given_lungs", "Only the given lung mask was searched, so a tumour outside it is missed.")
_COMPUTED_LUNGS = Caution(
    "computed_lungs", "The lung mask was computed, but the model was trained with given lung contours. It may do worse."
)


class Segmenter:
    """Finds, outlines and corrects tumours with one model, which stays loaded. Use it from one thread at a time.

    Args:
        model: From `load_model`. By default the shipped one.
        device: "auto", "cpu", "cuda" or "mps". "auto" takes an NVIDIA GPU that works, and else the CPU.

    Example:
        >>> result = Segmenter().segment(read_ct("ct.nii.gz"))
    """

    def __init__(self, model: Model | None = None, device: str | Backend = "auto") -> None:
        self._loaded_model = LoadedModel(model or load_model(), device)
        self._corrector: Corrector | None = None

    @classmethod
    def around(cls, loaded_model: LoadedModel) -> "Segmenter":
        """A segmenter around networks that began loading before this module was imported."""
        segmenter = cls(loaded_model.model, loaded_model.backend)
        segmenter._loaded_model = loaded_model
        return segmenter

    @property
    def model(self) -> Model:
        return self._loaded_model.model

    @property
    def device(self) -> str:
        """The device and the library that run the networks, such as "CPU (OpenVINO)"."""
        return self._loaded_model.backend.description

    def warm_up(self) -> None:
        """Loads the networks now, so that the first run is as quick as the others."""
        self._loaded_model.load_all()

    def warm_up_corrector(self) -> None:
        """Loads and runs the corrector now, so that the first correction is as quick as the others."""
        self._ready_corrector().warm_up()

    def release_gpu(self) -> None:
        """Frees the GPU's memory until the next run. On the CPU the networks stay loaded."""
        for loaded_model in {self._loaded_model, self._corrector.loaded_model if self._corrector else None}:
            if loaded_model and loaded_model.backend.is_gpu:
                loaded_model.release()

    def segment(self, ct: Scan | Volume, progress: Progress | None = None, lungs: Volume | None = None) -> Result:
        """Searches the whole scan, and outlines every candidate.

        Args:
            ct: A scan from `read_ct`, or a volume in HU.
            progress: Told the stage's name and the share that is done, from 0 to 1. It may raise to cancel the run.
            lungs: A mask that replaces the computed one, for a model that extracts the lungs, as LuCa does.

        Example:
            >>> segmenter.segment(scan).most_likely
        """
        if lungs is not None:
            self.model.require_use_of_lungs()
        scan = _as_scan(ct)
        inference, chest = self._begin(scan, progress, lungs)
        inference.warnings += search_warnings(inference.ct, chest)
        if lungs is not None:
            inference.warnings.append(_GIVEN_LUNGS)
        elif self.model.manifest.lungs == "given":
            inference.warnings.append(_COMPUTED_LUNGS)
        return self._finish(inference, scan, chest, run_recipe(inference, self.model.manifest.recipe, chest), None)

    def segment_at(self, ct: Scan | Volume, point_lps_mm: Sequence[float], progress: Progress | None = None) -> Result:
        """Outlines the lesion at a point. The result has at most one candidate, however small.

        Args:
            ct: A scan from `read_ct`, or a volume in HU.
            point_lps_mm: (x, y, z) in LPS mm. Slicer shows RAS, so negate its first two values.
            progress: As for `segment`.

        Example:
            >>> segmenter.segment_at(scan, (37, 6, -9)).candidates
        """
        recipe = self.model.manifest.click
        if recipe is None:
            raise InputError(f"The model '{self.model.name}' cannot outline from a click. Use the default model.")
        x, y, z = map(float, point_lps_mm)
        scan, click = _as_scan(ct), Click((x, y, z))
        inference, chest = self._begin(scan, progress)
        inference.warnings += quality_warnings(inference.ct, chest)
        inference.outside_cavity_mm = cavity_of(chest) if chest else None
        return self._finish(inference, scan, chest, [outline_at(inference, recipe, click)], click)

    def correct(
        self,
        ct: Scan | Volume,
        mask: Volume,
        prompt: Prompt,
        earlier: Sequence[Prompt] = (),
        *,
        node: bool = False,
        avoid: Sequence[Volume] = (),
        confirmed: bool = False,
    ) -> Correction:
        """Applies one more prompt to a mask, for a program that keeps its own history. Others use `refine`.

        Args:
            ct: A scan, or a volume in HU. To be quick, only what is near the lesion is read, and it is not checked.
            mask: The contour so far, which may be empty.
            prompt: A `Click`, `Stroke`, `DrawnSlice`, `Bounds` or `Split`, in LPS mm.
            earlier: The contour's earlier prompts, oldest first. They hold wherever the mask still follows them.
            node: Whether the lesion is a lymph node.
            avoid: Masks that a node must stay out of.
            confirmed: Follow the prompt even if it looks like a slip. Otherwise that raises `HeldBack`.

        Example:
            >>> mask = segmenter.correct(scan, mask, Click((16, 6, -9), include=False)).mask
        """
        volume = ct.ct if isinstance(ct, Scan) else ct
        return self._ready_corrector().correct(volume, mask, prompt, earlier, node, avoid, confirmed)

    def refine(
        self,
        ct: Scan | Volume,
        start: Segment | Volume | None = None,
        *,
        node: bool = False,
        avoid: Sequence[Volume] = (),
    ) -> Refinement:
        """Begins correcting a contour, or outlining a lesion from nothing.

        Args:
            ct: A scan from `read_ct`, or a volume in HU.
            start: The contour to correct, or None. A `Segment` keeps its name, type and warnings.
            node: Whether the lesion is a lymph node.
            avoid: Masks that a node must stay out of.

        Example:
            >>> segmenter.refine(scan).click((37, 6, -9)).mask
        """
        scan = _as_scan(ct)
        if not isinstance(start, Segment):
            start = Segment("Node" if node else "Tumour", start or empty_mask(scan.ct.grid))
        check_record(start.scan, scan)
        mask = mask_within(start.mask, scan.ct.grid)
        if start.mask.array.any() and not mask.array.any():
            raise InputError("The contour to correct lies outside the scan. Give the CT that it was drawn on.")
        start = replace(start, mask=mask, role="node" if node else role_of(start))
        return Refinement(partial(self.correct, scan, node=start.role == "node", avoid=avoid), start, scan)

    def _ready_corrector(self) -> Corrector:
        """The corrector, made on first use. A model that has none borrows the default model's."""
        if self._corrector is None:
            own = self._loaded_model
            self._corrector = Corrector(
                own if self.model.manifest.corrector else LoadedModel(load_model(), own.backend)
            )
        return self._corrector

    def _begin(
        self, scan: Scan, progress: Progress | None, lungs: Volume | None = None
    ) -> tuple[Inference, Chest | None]:
        self._loaded_model.retry_gpu()
        inference = Inference(as_hounsfield(scan.ct).canonical(), self._loaded_model, progress, lungs)
        with inference.stage("Locating the lungs", 0, 0.05):
            chest = find_chest(inference.ct)
        inference.warnings += [*scan.warnings, *self._loaded_model.device_warnings]
        return inference, chest

    def _finish(
        self, inference: Inference, scan: Scan, chest: Chest | None, outlines: list[Outline], click: Click | None
    ) -> Result:
        manifest = self.model.manifest
        with inference.stage("Measuring", 0.95, 1):
            candidates, unlikely, specks = rank_candidates(inference, outlines, chest, scan.ct.grid, click is not None)
        inference.warnings += [warning for candidate in candidates for warning in candidate.doubts]
        if self._loaded_model.fell_back:
            text = "The GPU ran out of memory, so the run finished on the CPU."
            inference.warnings.append(Caution("gpu_full", text))
        return Result(
            candidates=candidates,
            unlikely=unlikely,
            is_calibrated=manifest.verifier is not None,
            scan=scan.identity.without_patient(),
            prompt=click,
            hidden_specks=specks,
            min_volume_cm3=0.0 if click else manifest.min_volume_cm3,
            threshold=manifest.click.threshold if click and manifest.click else manifest.threshold,
            midline_x_mm=chest.midline_x_mm if chest else None,
            model_name=self.model.name,
            model_sha256=self.model.sha256,
            device=self.device,
            warnings=tuple(inference.warnings),
            timings_s=inference.timings_s,
        )


def _as_scan(ct: Scan | Volume) -> Scan:
    return ct if isinstance(ct, Scan) else Scan(as_hounsfield(ct))
