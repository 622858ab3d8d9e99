"""The default model before training: its networks, and the recipe that runs them."""

from typing import get_args

from lungcancerseg_training.model_folder import UNSTATED_LICENCE
from LungCancerSegLib.networks.manifest import (
    Architecture,
    ClickChannel,
    ClickRecipe,
    FindAndRefine,
    GuidanceChannel,
    GuidanceName,
    Manifest,
    NetworkSpec,
    SecondLook,
    Tiling,
    Window,
)

CORRECTOR = "corrector"

_WINDOWS = (Window(-1024.0, 400.0, -312.0, 712.0), Window(-160.0, 240.0, 40.0, 200.0))
_OUTLINERS = {"refiner": 0.8, "slicewise": 0.2}


def default_design(width: float = 1.0) -> Manifest:
    """The untrained model's manifest. `width` scales the number of filters."""
    return Manifest(
        name="default",
        description="A 2 mm 3-D finder, then a 3-D and a 2-D U-Net averaged at 1 x 1 x 2 mm around each finding.",
        licence=UNSTATED_LICENCE,
        recipe=FindAndRefine(
            finder="finder",
            finder_threshold=0.1,
            min_finding_cm3=0.05,
            lung_margin_mm=20.0,
            outliners=_OUTLINERS,
            box_margin_mm=20.0,
            min_box_mm=64.0,
            second_look=SecondLook(threshold=0.001, places=2, min_confidence=0.55),
        ),
        click=ClickRecipe(_OUTLINERS, box_mm=96.0, threshold=0.45),
        corrector=CORRECTOR,
        most_noise_hu=22.0,
        most_box_voxels=48 * 96 * 96,
        threshold=0.5,
        min_volume_cm3=0.05,
        members=_members(width),
        training_patients=(),
    )


def _members(width: float) -> dict[str, NetworkSpec]:
    def scaled(*filters: int) -> list[int]:
        return [max(2, round(count * width)) for count in filters]

    contour, *guidance = map(GuidanceChannel, get_args(GuidanceName))
    return {
        "finder": NetworkSpec(
            _unet(2, scaled(16, 48, 96, 128)),
            dimensions=3,
            spacing_mm=(2.0, 2.0, 2.0),
            interpolation="linear",
            channels=_WINDOWS,
            tiling=Tiling(multiple=(16, 16, 16), max_size=(192, 176, 224), overlap=(16, 32, 32)),
        ),
        "refiner": NetworkSpec(
            _unet([1, 2, 2], scaled(32, 64, 128, 160)),
            dimensions=3,
            spacing_mm=(2.0, 1.0, 1.0),
            interpolation="linear",
            channels=(*_WINDOWS, ClickChannel(4.0), ClickChannel(16.0)),
            tiling=Tiling(multiple=(8, 16, 16), max_size=(96, 192, 192), overlap=(16, 32, 32)),
        ),
        "slicewise": NetworkSpec(
            _unet(2, scaled(32, 64, 128, 192)),
            dimensions=2,
            spacing_mm=(2.0, 1.0, 1.0),
            interpolation="linear",
            channels=_WINDOWS,
            tiling=Tiling(multiple=(8, 16, 16), max_size=(8, 320, 320), overlap=(0, 48, 48)),
        ),
        CORRECTOR: NetworkSpec(
            Architecture("corrector", {"filters": scaled(32, 64, 96)}),
            dimensions=3,
            spacing_mm=(0.9, 0.6, 0.6),
            interpolation="linear",
            channels=(contour, *_WINDOWS, *guidance),
            tiling=Tiling(multiple=(8, 8, 8), max_size=(32, 48, 48), overlap=(0, 0, 0)),
            mirror_axes=(2,),
        ),
    }


def _unet(first_stride: int | list[int], filters: list[int]) -> Architecture:
    options = {
        "kernel_size": [3, 3, 3, 3],
        "strides": [first_stride, 2, 2, 2],
        "upsample_kernel_size": [2, 2, 2],
        "filters": filters,
        "norm_name": "batch",
    }
    return Architecture("strided_dynunet", options)
