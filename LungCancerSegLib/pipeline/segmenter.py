"""The library's main entry: a CT goes in, ranked candidates come out."""

from collections.abc import Sequence

import numpy as np

from LungCancerSegLib.analysis.candidates import components, rank_candidates
from LungCancerSegLib.analysis.measurements import volume_cm3
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.anatomy import Chest, find_chest
from LungCancerSegLib.imaging.hounsfield import as_hounsfield
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.networks.backend import Backend
from LungCancerSegLib.networks.loaded_model import LoadedModel
from LungCancerSegLib.networks.manifest import LungSlices
from LungCancerSegLib.networks.model import Model
from LungCancerSegLib.pipeline.cautions import candidate_cautions, scan_cautions
from LungCancerSegLib.pipeline.inference import Inference, Outline
from LungCancerSegLib.pipeline.recipes.click import outline_at
from LungCancerSegLib.pipeline.recipes.dispatch import run_recipe
from LungCancerSegLib.pipeline.result import Progress, Result

_KEPT_PROBABILITY_MARGIN_MM = 20


class Segmenter:
    """Keeps one model loaded between runs. Use it from one thread at a time."""

    def __init__(self, model: Model, device: str | Backend | LoadedModel = "auto") -> None:
        """`device` may be a runner of this model whose networks are loaded already."""
        self.model = model
        self._loaded_model = device if isinstance(device, LoadedModel) else LoadedModel(model, device)

    @property
    def device(self) -> str:
        return self._loaded_model.backend.description

    def warm_up(self) -> None:
        self._loaded_model.load_all()

    def release_gpu(self) -> None:
        """The next run loads the networks again. On the CPU they stay loaded."""
        if not self.device.startswith("CPU"):
            self._loaded_model.release()

    def segment(self, ct: Volume, progress: Progress | None = None, lungs: Volume | None = None) -> Result:
        """`lungs` replaces the computed lung mask of a model that extracts the lungs, as LuCa does."""
        if lungs is not None and not isinstance(self.model.manifest.recipe, LungSlices):
            raise InputError(f"The model '{self.model.name}' uses no lung mask. Leave it out, or use the model 'luca'.")
        inference, chest = self._begin(ct, progress, lungs)
        outlines = run_recipe(inference, chest)
        return self._finish(
            inference, ct, chest, outlines, inference.manifest.threshold, inference.manifest.min_volume_cm3
        )

    def segment_at(self, ct: Volume, point_lps_mm: Sequence[float], progress: Progress | None = None) -> Result:
        """At most one candidate, however small: the lesion at the point."""
        recipe = self.model.manifest.click
        if recipe is None:
            raise InputError(f"The model '{self.model.name}' cannot outline from a click. Use the default model.")
        inference, chest = self._begin(ct, progress)
        outline = outline_at(inference, recipe, np.asarray(point_lps_mm, float))
        return self._finish(inference, ct, chest, [outline], recipe.threshold, 0.0)

    def _begin(
        self, ct: Volume, progress: Progress | None, lungs: Volume | None = None
    ) -> tuple[Inference, Chest | None]:
        self._loaded_model.retry_gpu()
        inference = Inference(as_hounsfield(ct).canonical(), self._loaded_model, progress, lungs)
        with inference.stage("Locating the lungs", 0, 0.05):
            chest = find_chest(inference.ct)
        inference.warnings += [*self._loaded_model.device_warnings, *scan_cautions(inference.ct, chest)]
        return inference, chest

    def _finish(
        self,
        inference: Inference,
        ct: Volume,
        chest: Chest | None,
        outlines: list[Outline],
        threshold: float,
        floor_cm3: float,
    ) -> Result:
        midline_x_mm = chest.midline_x_mm if chest else None
        with inference.stage("Measuring", 0.95, 1):
            parts = [(part, outline.probability) for outline in outlines for part in components(outline.mask)]
            lesions = [
                (mask.oriented_like(ct.grid), _near(probability, mask).oriented_like(ct.grid))
                for mask, probability in parts
                if volume_cm3(mask) >= floor_cm3
            ]
            candidates = rank_candidates(lesions, inference.ct, midline_x_mm)
            inference.warnings += candidate_cautions(candidates, inference.ct, chest)
        if self._loaded_model.fell_back:
            inference.warnings.append("The GPU ran out of memory, so the run finished on the CPU.")
        return Result(
            candidates=candidates,
            hidden_specks=len(parts) - len(lesions),
            min_volume_cm3=floor_cm3,
            threshold=threshold,
            midline_x_mm=midline_x_mm,
            model_name=self.model.name,
            model_sha256=self.model.sha256,
            device=self.device,
            warnings=tuple(inference.warnings),
            timings_s=inference.timings_s,
        )


def _near(probability: Volume, mask: Volume) -> Volume:
    around = Region.of(mask.grid).widened(_KEPT_PROBABILITY_MARGIN_MM).on(probability.grid)
    part = probability.crop(probability.grid.box_around(around))
    return part.with_array(part.array.copy())
