"""One correction: a contour and a prompt go in, and the next contour comes out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from LungCancerSegLib.analysis.measurements import volume_cm3
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contours.labelmaps import mask_within
from LungCancerSegLib.imaging.boxes import box_of_voxels, starts
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.networks.guidance import Guidance
from LungCancerSegLib.networks.inputs import guidance_channels, network_input
from LungCancerSegLib.networks.loaded_model import LoadedModel
from LungCancerSegLib.pipeline.correction.canvas import Canvas, Change, probability_of, split
from LungCancerSegLib.pipeline.correction.constraints import Cut, DrawnPlane, Points
from LungCancerSegLib.pipeline.correction.history import PromptHistory
from LungCancerSegLib.pipeline.correction.holding_back import hold_if_distant, hold_if_unlikely
from LungCancerSegLib.pipeline.correction.nodes import is_outlined_from_image, propose_node
from LungCancerSegLib.pipeline.correction.placing import placed
from LungCancerSegLib.pipeline.correction.proposing import CorrectionInput, Proposal, propose
from LungCancerSegLib.pipeline.correction.restraining import restrained
from LungCancerSegLib.pipeline.prompts import Click, DrawnSlice, Prompt, Stroke


@dataclass(frozen=True, eq=False)
class Correction:
    """What one prompt gives.

    Its volumes are crops of the CT's own grid. `model_sha256` is that of the model whose network answered, and is empty
    if the prompt ran none. `probability` (float32) is above a half exactly in `mask`, and is 1 or 0 wherever a prompt
    has decided. `split_off` is the part that a Split took away.
    """

    mask: Volume
    probability: Volume
    split_off: Volume | None
    model_sha256: str


class Corrector:
    """Applies a prompt to any mask. It remembers the last contour's prompts, so as not to place them again."""

    _history: PromptHistory | None = None

    def __init__(self, loaded_model: LoadedModel) -> None:
        model = loaded_model.model
        if model.manifest.corrector is None:
            raise InputError(f"The model '{model.name}' has no corrector. Install LungCancerSeg again.")
        self.loaded_model, self._name = loaded_model, model.manifest.corrector
        self._member = model.manifest.members[self._name]

    def warm_up(self) -> None:
        """Runs the network once, as a back end prepares much only when it first runs."""
        self._logits(np.zeros((len(self._member.channels), *self._member.tiling.max_size), np.float32))

    def correct(
        self,
        ct: Volume,
        mask: Volume,
        prompt: Prompt,
        earlier: Sequence[Prompt],
        node: bool,
        avoid: Sequence[Volume],
        confirmed: bool = False,
    ) -> Correction:
        axial, avoid = ct.canonical(), avoid if node else ()
        grid, mask = axial.grid, mask_within(mask, axial.grid)
        newest = placed(prompt, grid)
        history = self._history_of(earlier, grid)
        proposal, split_off, model_sha256 = None, None, ""
        if isinstance(newest, Points | DrawnPlane):
            given = CorrectionInput(axial, mask, history.recent_marks, newest)
            canvas, proposal = self._network_correction(given, history, prompt, node, avoid, confirmed)
            if not (node and is_outlined_from_image(newest)):
                model_sha256 = self.loaded_model.model.sha256
        else:
            canvas = Canvas(grid, mask, [], partial(history.required, mask=mask, newest=prompt), avoid)
            if isinstance(newest, Cut):
                split_off = split(canvas, newest).oriented_like(ct.grid).trimmed()
            else:
                canvas.impose(newest)
        return Correction(
            canvas.volume(canvas.contour).oriented_like(ct.grid).trimmed(),
            canvas.volume(probability_of(canvas, proposal)).oriented_like(ct.grid),
            split_off,
            model_sha256,
        )

    def _history_of(self, prompts: Sequence[Prompt], grid: Grid) -> PromptHistory:
        if self._history is None or not self._history.is_prefix_of(prompts, grid):
            self._history = PromptHistory(grid)
        self._history.catch_up(prompts)
        return self._history

    def _network_correction(
        self,
        given: CorrectionInput,
        history: PromptHistory,
        prompt: Prompt,
        node: bool,
        avoid: Sequence[Volume],
        confirmed: bool,
    ) -> tuple[Canvas, Proposal]:
        included = None if isinstance(given.newest, Points) and not given.newest.include else given.prompted_voxels
        if included is not None:
            _require_allowed(given, history, avoid)
        whole = (propose_node if node else propose)(given, self._member, self._predict)
        proposal = restrained(whole, given)
        change = Change(proposal, given.newest)
        reached = [box_of_voxels(given.prompted_voxels), *filter(None, [change.box])]
        earlier = partial(history.required, mask=given.mask, newest=prompt, included=included)
        canvas = Canvas(given.ct.grid, given.mask, reached, earlier, avoid)
        canvas.impose(given.newest)
        change.apply(canvas)
        if not confirmed and isinstance(prompt, Click | Stroke | DrawnSlice):
            before_cm3, after_cm3 = volume_cm3(given.mask), volume_cm3(canvas.volume(canvas.contour))
            if included is not None:
                hold_if_distant(prompt, given.mask, node, max(after_cm3 - before_cm3, 0))
            if not (node and is_outlined_from_image(given.newest)):
                # That the network would have run through bone speaks against the rest of its answer too.
                hold_if_unlikely(proposal if included is None else whole, given, before_cm3, after_cm3)
        return canvas, proposal

    def _predict(self, hu: np.ndarray, guidance: Guidance) -> np.ndarray:
        return self._logits(network_input(self._member, hu, guidance_channels(guidance)))

    def _logits(self, channels: np.ndarray) -> np.ndarray:
        return self.loaded_model.tiled(self._name, channels.shape[1:], lambda _: channels, lambda _: None)


def _require_allowed(given: CorrectionInput, history: PromptHistory, avoid: Sequence[Volume]) -> None:
    newest, voxels = given.newest, given.prompted_voxels
    if not history.boxes_hold(voxels):
        raise InputError("That lies outside the box that the contour must stay in. Draw a larger box first.")
    if not isinstance(newest, Points):
        return
    box = box_of_voxels(voxels)
    for other in avoid:
        if resample(other, given.ct.grid.crop(box), "nearest").array[*(voxels - starts(box)).T].any():
            raise InputError("That lies in another contour, which a node must stay out of. Correct that contour first.")
