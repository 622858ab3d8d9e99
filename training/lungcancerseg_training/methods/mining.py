"""Gathering the candidates that the trained networks give, true and false, for the verifier to learn from.

Whole chests are few, so each is searched in several poses and with nodules moved into it.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np
from tqdm import tqdm

from lungcancerseg_training.compute import Compute
from lungcancerseg_training.data.prepared import IGNORED, TUMOUR
from lungcancerseg_training.methods.pasting import transplanted
from lungcancerseg_training.methods.patches import HU, IS_TUMOUR, PatchSource, Warp, cut, turning
from lungcancerseg_training.methods.sampling_sites import SamplingSites, pointed_at_mm
from LungCancerSegLib.analysis.contours import components
from LungCancerSegLib.analysis.measurements import volume_cm3
from LungCancerSegLib.atomic import staged_file
from LungCancerSegLib.imaging.anatomy import find_chest
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.networks.loaded_model import LoadedModel
from LungCancerSegLib.networks.manifest import Evidence, FindAndRefine
from LungCancerSegLib.networks.model import Model
from LungCancerSegLib.pipeline.close_up import CloseUp
from LungCancerSegLib.pipeline.inference import Inference
from LungCancerSegLib.pipeline.ranking import evidence
from LungCancerSegLib.pipeline.recipes.find_and_refine import find_and_refine

Truth = Literal["tumour", "nodule", "false"]

_CHESTS_SEARCHED = 64
_MOST_POSES = 4
_NODULES_A_CHEST = 4
_NODULE_BOX_MM = 56
_MOVED = 3
"""The label of a nodule that was moved into a chest."""
_LEAST_SHARE_ON_A_LESION = 0.1
_SMALLEST_SHARE_OF_A_TUMOUR = 0.1


class MinedCandidate(msgspec.Struct, frozen=True):
    truth: Truth
    evidence: dict[Evidence, float]


class MinedScan(msgspec.Struct, frozen=True):
    """One search. `patient` is the scan's own, whatever nodules were moved into it."""

    patient: str
    is_whole_chest: bool
    candidates: list[MinedCandidate]


def mined(model: Model, sites: SamplingSites, compute: Compute, folder: Path, seed: int) -> list[MinedScan]:
    """Searches the chests and crops for candidates. Each search is kept in `folder`, so that a run resumes."""
    chests = [chest for chest in sites.chests if chest.scan.chest and not chest.scan.chest.lungs_are_cut_off]
    if not chests:
        return []
    poses = min(_MOST_POSES, -(-_CHESTS_SEARCHED // len(chests)))
    crops = [block.source for block in sites.tumours if not block.source.scan.chest]
    loaded_model, scans = LoadedModel(model, compute.backend), []
    for number, source in enumerate(tqdm(chests * poses + crops, "Mining candidates", unit="scan")):
        file = folder / model.sha256[:16] / f"{number}.json"
        if not file.is_file():
            ct, labels = _varied(source, sites, compute, np.random.default_rng([seed, number]))
            scan = MinedScan(source.scan.patient, source in chests, list(_candidates(loaded_model, ct, labels)))
            with staged_file(file) as path:
                path.write_bytes(msgspec.json.encode(scan))
        scans.append(msgspec.json.decode(file.read_bytes(), type=MinedScan))
    return scans


def _varied(
    source: PatchSource, sites: SamplingSites, compute: Compute, rng: np.random.Generator
) -> tuple[Volume, Volume]:
    """The CT and its labels as another patient might show them. The networks know the scan itself too well."""
    hu, labels = source.scan.ct.array.copy(), source.scan.labels.array.copy()
    if source.scan.chest and sites.nodules:
        for _ in range(_NODULES_A_CHEST):
            _move_nodule_in(hu, labels, source, sites, compute, rng)
    hu += rng.normal(rng.uniform(-15, 15), rng.uniform(0, 20), hu.shape).astype(np.int16)
    affine = source.scan.grid.affine.copy()
    affine[:3, :3] *= np.exp(rng.normal(0, 0.07, 3)) * (1, 1, rng.choice([-1, 1]))
    if not source.scan.chest:
        affine[:3, :3] = turning(rng.normal(0, (0.2, 0.2, 2))) @ affine[:3, :3] * np.exp(rng.normal(0, 0.15))
    grid = Grid(hu.shape, affine)
    return Volume(hu, grid).canonical(), Volume(labels, grid)


def _move_nodule_in(
    hu: np.ndarray,
    labels: np.ndarray,
    chest: PatchSource,
    sites: SamplingSites,
    compute: Compute,
    rng: np.random.Generator,
) -> None:
    nodule, spacing_mm = sites.nodule(rng), chest.spacing_mm
    shape = np.minimum(np.rint(_NODULE_BOX_MM / spacing_mm).astype(int), hu.shape)
    corner = (np.rint(sites.clear_lung_of(chest, rng) / spacing_mm).astype(int) - shape // 2).clip(0, hu.shape - shape)
    box = tuple(slice(start, start + size) for start, size in zip(corner, shape, strict=True))
    if labels[box].any():
        return
    own = Warp.of(shape.tolist(), np.diag(spacing_mm), pointed_at_mm(nodule.source, rng))
    host = Warp.of(shape.tolist(), np.diag(spacing_mm), corner * spacing_mm, voxel=np.zeros(3))
    patch, host_patch = cut([(nodule.source, own), (chest, host)], compute)
    joined = transplanted(patch, nodule, host_patch).cpu().numpy()
    hu[box], labels[box] = np.rint(joined[HU]), _MOVED * (joined[IS_TUMOUR] > 0.5)


def _candidates(loaded_model: LoadedModel, ct: Volume, labels: Volume) -> Iterator[MinedCandidate]:
    manifest = loaded_model.model.manifest
    assert isinstance(manifest.recipe, FindAndRefine)
    inference, chest = Inference(ct, loaded_model, None), find_chest(ct)
    for outline in find_and_refine(inference, manifest.recipe, chest):
        for mask in components(outline.mask):
            under = resample(labels, mask.grid, "nearest").array[mask.array]
            shares = np.bincount(under, minlength=_MOVED + 1) / len(under)
            touches = shares >= _LEAST_SHARE_ON_A_LESION
            is_small = volume_cm3(mask) < manifest.min_volume_cm3
            is_fragment = chest is None and len(under) < _SMALLEST_SHARE_OF_A_TUMOUR * np.count_nonzero(labels.array)
            if is_small or touches[IGNORED] or is_fragment:
                continue
            truth: Truth = "tumour" if touches[TUMOUR] else "nodule" if touches[_MOVED] else "false"
            yield MinedCandidate(truth, evidence(CloseUp(inference, mask), manifest.recipe))
