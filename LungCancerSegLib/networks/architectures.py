"""Building a member's torch network from its manifest entry, and filling it with weights."""

from collections.abc import Callable
from pathlib import Path

import msgspec
import torch
from monai.networks.nets import DynUNet
from safetensors.torch import load_file

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.networks.corrector_unet import CorrectorUNet
from LungCancerSegLib.networks.luca_unet import LucaUNet
from LungCancerSegLib.networks.manifest import NetworkSpec
from LungCancerSegLib.networks.nnunet import NnUNet, NnUNetLayout


def _dynunet(member: NetworkSpec) -> torch.nn.Module:
    return DynUNet(member.dimensions, len(member.channels), 1, **member.architecture.options)


def _strided_dynunet(member: NetworkSpec) -> torch.nn.Module:
    """Its first stride is above 1, so no features are kept at the input's resolution; its head restores that."""
    network, options = _dynunet(member), member.architecture.options
    head = torch.nn.ConvTranspose3d if member.dimensions == 3 else torch.nn.ConvTranspose2d
    network.output_block = head(options["filters"][0], 1, options["strides"][0], options["strides"][0])
    return network


def _luca(member: NetworkSpec) -> torch.nn.Module:
    return LucaUNet(len(member.channels), **member.architecture.options)


def _nnunet(member: NetworkSpec) -> torch.nn.Module:
    return NnUNet(member.dimensions, len(member.channels), msgspec.convert(member.architecture.options, NnUNetLayout))


def _corrector(member: NetworkSpec) -> torch.nn.Module:
    return CorrectorUNet(len(member.channels), **member.architecture.options)


_BUILDERS: dict[str, Callable[[NetworkSpec], torch.nn.Module]] = {
    "dynunet": _dynunet,
    "strided_dynunet": _strided_dynunet,
    "luca": _luca,
    "nnunet": _nnunet,
    "corrector": _corrector,
}


def build_network(member: NetworkSpec) -> torch.nn.Module:
    kind = member.architecture.kind
    if kind not in _BUILDERS:
        raise InputError(f"The model uses the unknown architecture '{kind}'. Update LungCancerSeg.")
    return _BUILDERS[kind](member)


def stored_names(network: torch.nn.Module) -> dict[str, str]:
    """For each key of the state, the key it is stored under: MONAI lists one tensor under several."""
    first: dict[int, str] = {}
    return {key: first.setdefault(id(tensor), key) for key, tensor in network.state_dict(keep_vars=True).items()}


def load_network(member: NetworkSpec, weights: Path) -> torch.nn.Module:
    """In evaluation mode, on the CPU."""
    network, tensors = build_network(member), load_file(weights)
    names = stored_names(network)
    if set(names.values()) != set(tensors):
        raise InputError(f"{weights} does not fit the architecture in its manifest. Copy the model folder again.")
    network.load_state_dict({key: tensors[stored] for key, stored in names.items()})
    return network.eval()
