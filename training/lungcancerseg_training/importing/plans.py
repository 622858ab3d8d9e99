"""Turning nnU-Net's plans.json and dataset.json into a member. What cannot be done alike is refused."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from lungcancerseg_training.methods.planning import half_overlapping
from LungCancerSegLib.cohort.datasets import DESCRIPTION_FILE, IGNORE_LABEL, named_labels, tumour_values
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.networks.manifest import Architecture, Channel, NetworkSpec, Prior, Window, ZScore
from LungCancerSegLib.networks.nnunet import NnUNetLayout

Json = dict[str, Any]

_INTERPOLATIONS = {0: "nearest", 1: "linear", 3: "cubic"}
_LEAKS = {"LeakyReLU": 0.01, "ReLU": 0.0}
_RESAMPLER = "resample_data_or_seg_to_shape"


@dataclass(frozen=True)
class Outputs:
    """What the last layer's channels mean: see `NnUNetLayout`."""

    classes: int
    tumour_classes: tuple[int, ...]
    exclusive: bool


def read_plans(folder: Path) -> Json:
    """Reads plans.json, or the file under its name from preprocessing, which shared models often keep."""
    files = [*folder.glob("plans.json"), *sorted(folder.glob("*Plans.json"))]
    if not files or not (folder / "dataset.json").is_file():
        raise InputError(f"{folder} lacks plans.json or dataset.json. Copy the whole results folder.")
    return dict(json.loads(files[0].read_text(encoding="utf-8-sig")))


def configuration_of(plans: Json, name: str, inheritors: Sequence[str] = ()) -> Json:
    if name not in plans["configurations"] or name in inheritors:
        raise InputError(f"The plans lack the configuration '{name}'. Give the plans that the model was trained with.")
    own = plans["configurations"][name]
    return (configuration_of(plans, own["inherits_from"], [*inheritors, name]) if "inherits_from" in own else {}) | own


def array_axes(plans: Json, stored: str) -> str:
    """The sides that the network's axes run to. `stored` is that of the training files, fastest first: 'LPS'."""
    reoriented = "WithReorient" in plans.get("image_reader_writer", "")
    axes = ("RAS" if reoriented else stored)[::-1]
    return "".join(axes[index] for index in plans["transpose_forward"])


def read_outputs(folder: Path, wanted: Sequence[str]) -> Outputs:
    labels = {name: values for name, values in named_labels(folder / DESCRIPTION_FILE).items() if name != IGNORE_LABEL}
    # One name at a time, so that a misspelt one is refused.
    choices = [[name] for name in wanted] or [[]]
    tumour = tuple(sorted({value for names in choices for value in tumour_values(labels, names, "--label")}))
    if all(len(values) == 1 for values in labels.values()):
        return Outputs(len(labels) + 1, tumour, exclusive=True)
    regions = [tuple(sorted(values)) for values in labels.values()]
    if tumour not in regions:
        raise InputError(f"The model predicts the regions {', '.join(labels)}. Name exactly one with --label NAME.")
    return Outputs(len(regions), (regions.index(tumour),), exclusive=False)


def member_of(plans: Json, name: str, outputs: Outputs, mirror_axes: Sequence[int]) -> NetworkSpec:
    configuration = configuration_of(plans, name)
    dimensions, cascaded = len(configuration["patch_size"]), bool(configuration.get("previous_stage"))
    if cascaded and (outputs.classes != 2 or not outputs.exclusive):
        raise InputError("A cascade with several labels cannot be imported. Import its 3d_fullres or 3d_lowres model.")
    member: Json = {
        "architecture": Architecture("nnunet", msgspec.to_builtins(_layout(configuration, outputs))),
        "dimensions": dimensions,
        "spacing_mm": [1.0, *configuration["spacing"]][-3:],
        "interpolation": _interpolation(configuration),
        "channels": [_normalisation(plans, configuration)],
        "tiling": half_overlapping(configuration["patch_size"]),
        "mirror_axes": [axis + 3 - dimensions for axis in mirror_axes],
    }
    if cascaded:
        member["channels"].append(Prior())
    return msgspec.convert(msgspec.to_builtins(member), NetworkSpec)


def _unsupported(what: str) -> InputError:
    return InputError(f"The model uses {what}, which cannot be imported. Run it with nnU-Net itself.")


def _normalisation(plans: Json, configuration: Json) -> Channel:
    scheme, *others = configuration["normalization_schemes"]
    if others:
        raise _unsupported(f"{len(others) + 1} input images, such as PET beside the CT")
    if scheme == "CTNormalization":
        tumours = plans["foreground_intensity_properties_per_channel"]["0"]
        return Window(*(float(tumours[key]) for key in ("percentile_00_5", "percentile_99_5", "mean", "std")))
    if scheme == "ZScoreNormalization" and not any(configuration["use_mask_for_norm"]):
        return ZScore()
    raise _unsupported(f"the normalisation {scheme}")


def _interpolation(configuration: Json) -> str:
    data, scores = (configuration[f"resampling_fn_{kind}_kwargs"] for kind in ("data", "probabilities"))
    standard = all(configuration[f"resampling_fn_{kind}"] == _RESAMPLER for kind in ("data", "probabilities"))
    plain_z = all(not own.get("order_z") and own.get("force_separate_z") is None for own in (data, scores))
    if not (standard and plain_z and data.get("order", 3) in _INTERPOLATIONS and scores.get("order") == 1):
        raise _unsupported("resampling of its own")
    return _INTERPOLATIONS[data.get("order", 3)]


def _layout(configuration: Json, outputs: Outputs) -> NnUNetLayout:
    architecture = configuration.get("architecture") or _from_old_plans(configuration)
    kind, options = architecture["network_class_name"].rpartition(".")[2], architecture["arch_kwargs"]
    activation, norm = (str(options[key]).rpartition(".")[2] for key in ("nonlin", "norm_op"))
    if kind not in ("PlainConvUNet", "ResidualEncoderUNet"):
        raise _unsupported(f"the architecture {kind}")
    if activation not in _LEAKS or not norm.startswith("InstanceNorm") or options.get("nonlin_first"):
        raise _unsupported(f"{norm} with {activation}")
    stages, dimensions = options["n_stages"], len(configuration["patch_size"])

    def each(value: Any, count: int) -> tuple:
        return (value,) * count if isinstance(value, int) else tuple(value)

    residual = kind == "ResidualEncoderUNet"
    return NnUNetLayout(
        features=each(options["features_per_stage"], stages),
        kernels=tuple(each(kernel, dimensions) for kernel in each(options["kernel_sizes"], stages)),
        strides=tuple(each(stride, dimensions) for stride in each(options["strides"], stages)),
        encoder_depths=each(options["n_blocks_per_stage" if residual else "n_conv_per_stage"], stages),
        decoder_depths=each(options["n_conv_per_stage_decoder"], stages - 1),
        residual=residual,
        bias=options.get("conv_bias", False),
        epsilon=(options.get("norm_op_kwargs") or {}).get("eps", 1e-5),
        leak=(options.get("nonlin_kwargs") or {}).get("negative_slope", _LEAKS[activation]),
        **vars(outputs),
    )


def _from_old_plans(configuration: Json) -> Json:
    """The architecture block, which plans from before nnU-Net 2.3 lack."""
    depths = configuration["n_conv_per_stage_encoder"]
    base, most = configuration["UNet_base_num_features"], configuration["unet_max_num_features"]
    options = {
        "n_stages": len(depths),
        "features_per_stage": [min(base * 2**stage, most) for stage in range(len(depths))],
        "kernel_sizes": configuration["conv_kernel_sizes"],
        "strides": configuration["pool_op_kernel_sizes"],
        "n_conv_per_stage": depths,
        "n_blocks_per_stage": depths,
        "n_conv_per_stage_decoder": configuration["n_conv_per_stage_decoder"],
        "conv_bias": True,
        "norm_op": "InstanceNorm",
        "nonlin": "LeakyReLU",
    }
    return {"network_class_name": configuration["UNet_class_name"], "arch_kwargs": options}
