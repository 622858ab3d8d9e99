"""Compares the mask of an imported full-size nnU-Net with nnU-Net's own, voxel by voxel and in float32.

    NNUNET_PYTHON benchmarks/nnunet_peer.py FOLDER/ct.npy SLICE_MM ROW_MM COLUMN_MM
    python benchmarks/imported_nnunet.py FOLDER/ct.npy SLICE_MM ROW_MM COLUMN_MM

The array is a CT in HU whose axes run to the head, the back and the left. The peer's weights are random, so many voxels
lie at the threshold. Rounding changes mainly those, while a fault in resizing or tiling changes many others too.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from lungcancerseg_training.importing.results import Choices, import_nnunet
from LungCancerSegLib.analysis.metrics import dice
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.networks.loaded_model import LoadedModel
from LungCancerSegLib.networks.model import load_model
from LungCancerSegLib.networks.openvino_backend import OpenVinoBackend
from LungCancerSegLib.pipeline.inference import Inference
from LungCancerSegLib.pipeline.recipes.dispatch import run_recipe

_THRESHOLD = 0.5
_NEAR = 0.01


class Float32Backend(OpenVinoBackend):
    def __init__(self) -> None:
        super().__init__()
        self._core.set_property("CPU", {"INFERENCE_PRECISION_HINT": "f32"})


def imported_probability(results: Path, ct: Volume) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        import_nnunet(results, Path(folder), Choices())
        inference = Inference(ct, LoadedModel(load_model(Path(folder)), Float32Backend()), None)
        (outline,) = run_recipe(inference, inference.manifest.recipe, None)
    return resample(outline.probability, ct.grid, "nearest").array


def main(array_file: str, *spacing_mm: str) -> None:
    folder, hu = Path(array_file).parent, np.load(array_file)
    ct = Volume(hu, Grid.axial(hu.shape, [float(mm) for mm in spacing_mm]))
    theirs = np.load(folder / "peer-mask.npy") > 0
    if theirs.all() or not theirs.any():
        sys.exit("nnU-Net's mask is all one label, so it would prove nothing. Use another scan.")
    probability = imported_probability(folder / "nnUNetTrainer__nnUNetPlans__3d_lowres", ct)
    ours, from_threshold = probability > _THRESHOLD, np.abs(probability - _THRESHOLD)
    differing = from_threshold[ours != theirs]
    figures = {
        "voxels": theirs.size,
        "share_in_their_mask": float(theirs.mean()),
        f"share_within_{_NEAR}_of_the_threshold": float((from_threshold < _NEAR).mean()),
        "dice": dice(ct.with_array(ours), ct.with_array(theirs)),
        "differing_voxels": differing.size,
        "their_mean_distance_from_the_threshold": float(differing.mean()) if differing.size else 0,
        "their_greatest_distance_from_the_threshold": float(differing.max(initial=0)),
    }
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main(*sys.argv[1:])
