"""Losses on logits that leave out the voxels whose truth is not known."""

import torch
from monai.losses import DiceLoss
from torch.nn import functional

from lungcancerseg_training.engine import Batch

_DICE_OF_BATCH = DiceLoss(batch=True, smooth_nr=1, smooth_dr=1)
_DICE_OF_EACH = DiceLoss(squared_pred=True, smooth_nr=1, smooth_dr=1, reduction="none")
_FEWEST_TUMOUR_VOXELS = 10


def dice_loss(logits: torch.Tensor, batch: Batch) -> torch.Tensor:
    """The Dice loss of all the batch's voxels together."""
    return _DICE_OF_BATCH(logits.sigmoid() * batch.known, batch.tumour * batch.known)


def cross_entropy(logits: torch.Tensor, batch: Batch) -> torch.Tensor:
    return functional.binary_cross_entropy_with_logits(logits, batch.tumour, batch.known)


def deeply_supervised_loss(logits: torch.Tensor, batch: Batch) -> torch.Tensor:
    """Dice plus cross-entropy. MONAI stacks its heads along axis 1; each counts half as much as the one before."""
    heads = logits.unbind(1) if logits.ndim > batch.tumour.ndim else (logits,)
    weights = [0.5**level for level in range(len(heads))]
    losses = (
        weight * (dice_loss(head, batch) + cross_entropy(head, batch))
        for weight, head in zip(weights, heads, strict=True)
    )
    return torch.stack(list(losses)).sum() / sum(weights)


def lesion_loss(logits: torch.Tensor, batch: Batch) -> torch.Tensor:
    """Cross-entropy and Dice, plus each tumour's own Dice: over the batch alone, small ones would not count."""
    tumour = batch.tumour * batch.known
    present = tumour.flatten(1).sum(1) > _FEWEST_TUMOUR_VOXELS
    each = _DICE_OF_EACH(logits.sigmoid() * batch.known, tumour).flatten()
    own = (each * present).sum() / present.sum().clamp(min=1)
    return 2 * cross_entropy(logits, batch) + 0.5 * dice_loss(logits, batch) + 0.5 * own
