"""Probabilities for a corrected contour, from which a tighter or a looser one can be drawn."""

import numpy as np

from LungCancerSegLib.imaging.boxes import shape_of, starts, stops, widened
from LungCancerSegLib.imaging.separable import blurred
from LungCancerSegLib.pipeline.correction.canvas import MARGIN_MM, Canvas
from LungCancerSegLib.pipeline.correction.demands import FREE
from LungCancerSegLib.pipeline.correction.proposing import Proposal
from LungCancerSegLib.pipeline.correction.zoom import Zoom
from LungCancerSegLib.pipeline.inference import sigmoid

_LONGEST_SIDE_VOXELS = 64
_FADING_MM = 0.75 * MARGIN_MM
_JUST_INSIDE = 0.51


def probability_of(canvas: Canvas, proposal: Proposal | None) -> np.ndarray:
    """float32, and above a half exactly in the contour. It fades with distance, sooner where the corrector is sure."""
    sides = np.array(shape_of(canvas.box))
    scale = np.maximum(sides / _LONGEST_SIDE_VOXELS, 1)
    centre = (starts(canvas.box) + stops(canvas.box) - 1) / 2
    coarse = Zoom.centred(tuple(np.ceil(sides / scale).astype(int).tolist()), centre, scale)
    smooth = blurred(coarse.sampled(canvas.contour, canvas.box), _FADING_MM / (scale * canvas.grid.spacing_mm))
    if proposal:
        zoom = proposal.zoom
        seen = coarse.within(widened(zoom.scan_box(tuple(slice(0, size) for size in zoom.shape)), -1))
        opinion = zoom.at(sigmoid(proposal.logits), coarse.positions)
        smooth += 2 * smooth * (1 - smooth) * (opinion - smooth) * seen
    probability = coarse.on_scan(smooth.clip(0, 1), canvas.box)
    np.minimum(probability, np.float32(0.5), out=probability, where=~canvas.contour)
    np.clip(probability, np.float32(_JUST_INSIDE), np.float32(1), out=probability, where=canvas.contour)
    np.copyto(probability, canvas.contour, where=canvas.demanded != FREE)
    return probability
