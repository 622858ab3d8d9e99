"""Making a trained network narrower: its most informative channels are kept, and it then learns to answer as before."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import msgspec
import numpy as np
import torch
from torch import nn
from torch.nn import functional

from lungcancerseg_training.compute import Compute
from lungcancerseg_training.engine import Batch, NetworkTask
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.networks.architectures import build_network
from LungCancerSegLib.networks.manifest import NetworkSpec

Convolution = nn.Conv3d | nn.ConvTranspose3d

_TEMPERATURE = 2.0
"""It widens the faint answers, on which the search for small nodules depends."""
_SPECK_VOXELS = 20
_PATCHES_TO_PRUNE_BY = 48
_RIDGE = 1e-6
_NEXT_NORM = {"conv1": "norm1", "conv2": "norm2"}


def with_filters(member: NetworkSpec, filters: Sequence[int]) -> NetworkSpec:
    options = member.architecture.options
    if len(filters) != len(options["filters"]) or any(map(int.__gt__, filters, options["filters"])):
        raise InputError(f"A network can only become narrower, level by level. This one has {options['filters']}.")
    architecture = msgspec.structs.replace(member.architecture, options=options | {"filters": list(filters)})
    return msgspec.structs.replace(member, architecture=architecture)


def slimmed(task: NetworkTask, member: NetworkSpec, compute: Compute, seed: int) -> NetworkTask:
    """The task for the narrower `member`, with the answers of the task's own network in place of the truth."""
    wide, rng = task.network.to(compute.device).eval(), np.random.default_rng(seed)
    torch.manual_seed(seed)
    shown = [task.draw(0, rng).inputs]
    while sum(map(len, shown)) < _PATCHES_TO_PRUNE_BY:
        shown.append(task.draw(0, rng).inputs)
    slim = _pruned(wide, build_network(member).to(compute.device).eval(), torch.cat(shown))
    layout, ahead = compute.layout(member.dimensions), task.ahead
    wide.to(memory_format=layout)  # type: ignore[call-overload]

    def answered(batch: Batch) -> Batch:
        with torch.no_grad(), compute.autocast():
            logits = wide(batch.inputs.contiguous(memory_format=layout)).float()
        return replace(batch, tumour=(logits / _TEMPERATURE).sigmoid())

    return replace(
        task,
        network=slim,
        loss=_imitation_loss,
        draw=lambda step, rng: answered(task.draw(step, rng)),
        validation=lambda: map(answered, task.validation()),
        ahead=ahead and replace(ahead, finish=lambda prepared: answered(ahead.finish(prepared))),
    )


@torch.no_grad()
def _pruned(wide: nn.Module, slim: nn.Module, inputs: torch.Tensor) -> nn.Module:
    """Fills `slim`. Each of its convolutions rebuilds the channels that it lacks from those that it has."""
    originals = {name: part for name, part in wide.named_modules() if isinstance(part, Convolution)}
    seen: dict[str, torch.Tensor] = {}

    def remember(name: str, _convolution: nn.Module, given: tuple[torch.Tensor]) -> None:
        seen[name] = given[0]

    def fill(name: str, convolution: Convolution, given: tuple[torch.Tensor]) -> None:
        original, wide_input = originals[name], seen.pop(name)
        norm_name = _norm_after(name)
        output = original(wide_input)
        kept = _most_informative(wide.get_submodule(norm_name)(output).relu() if norm_name else output, convolution)
        weight = original.weight.transpose(0, 1) if convolution.transposed else original.weight
        weight = torch.einsum("ow...,sw->os...", weight[kept], _rebuilding(given[0], wide_input))
        convolution.weight.copy_(weight.transpose(0, 1) if convolution.transposed else weight)
        if convolution.bias is not None and original.bias is not None:
            convolution.bias.copy_(original.bias[kept])
        if norm_name:
            state = wide.get_submodule(norm_name).state_dict()
            slim.get_submodule(norm_name).load_state_dict({k: v[kept] if v.ndim else v for k, v in state.items()})

    for network, hook in ((wide, remember), (slim, fill)):
        with ExitStack() as hooks:
            for name in originals:
                hooks.enter_context(network.get_submodule(name).register_forward_pre_hook(partial(hook, name)))
            network(inputs)
    return slim


def _imitation_loss(logits: torch.Tensor, batch: Batch) -> torch.Tensor:
    """Cross-entropy plus each patch's relative error, so that a nodule counts as much as a large tumour."""
    softened = logits / _TEMPERATURE
    own, wanted = softened.sigmoid().flatten(1), batch.tumour.flatten(1)
    relative = (own - wanted).square().sum(1) / ((own.square() + wanted.square()).sum(1) + _SPECK_VOXELS)
    return 10 * functional.binary_cross_entropy_with_logits(softened, batch.tumour) + relative.mean()


def _norm_after(convolution_name: str) -> str | None:
    """The name of a convolution's norm, if any. MONAI names them BLOCK.conv1.conv and BLOCK.norm1."""
    block, _, layer = convolution_name.removesuffix(".conv").rpartition(".")
    return f"{block}.{_NEXT_NORM[layer]}" if layer in _NEXT_NORM else None


def _products(one: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    """The mean product of each pair of channels."""
    return (one.flatten(2) @ other.flatten(2).mT).double().mean(0) / one[0, 0].numel()


def _rebuilding(slim: torch.Tensor, wide: torch.Tensor) -> torch.Tensor:
    """The matrix [slim channel, wide channel] that rebuilds the wide channels, by least squares."""
    products = _products(slim, slim)
    return torch.linalg.solve(products + _RIDGE * torch.eye(len(products)).to(products), _products(slim, wide)).float()


def _most_informative(features: torch.Tensor, convolution: Convolution) -> list[int]:
    """Chooses channels one by one, each explaining most of what the earlier ones leave unexplained."""
    left = _products(features, features)
    kept: list[int] = []
    for _ in range(convolution.out_channels):
        gains = left.square().sum(0) / (left.diagonal() + _RIDGE)
        gains[kept] = -torch.inf
        kept.append(best := int(gains.argmax()))
        left = left - left[:, best, None] * left[best] / (left[best, best] + _RIDGE)
    return sorted(kept)
