"""Muon (Jordan et al., 2024) for convolutions. The one in torch takes only matrices."""

from collections.abc import Iterable

import torch

_MOMENTUM = 0.95
_WEIGHT_DECAY = 0.1
_ITERATIONS = 5
_POLYNOMIAL = (3.4445, -4.7750, 2.0315)
_ADAMW_UPDATE_RMS = 0.2
_FEWEST_CHANNELS = 8


class Muon(torch.optim.AdamW):
    """Moves inner kernels by their orthogonalised momentum, at AdamW's learning rate, and the rest by AdamW."""

    def __init__(self, parameters: Iterable[torch.nn.Parameter]) -> None:
        kernels: list[torch.nn.Parameter] = []
        others: list[torch.nn.Parameter] = []
        for parameter in parameters:
            inner = parameter.ndim > 2 and min(parameter.shape[:2]) >= _FEWEST_CHANNELS
            (kernels if inner else others).append(parameter)
        super().__init__([{"params": kernels}], weight_decay=_WEIGHT_DECAY)
        self.add_param_group({"params": others, "weight_decay": 0})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        group = self.param_groups[0]
        for kernel in group["params"]:
            state = self.state[kernel]
            if not state:
                state.update(step=torch.zeros(()), momentum=torch.zeros_like(kernel))
            ahead = kernel.grad.lerp_(state["momentum"].lerp_(kernel.grad, 1 - _MOMENTUM), _MOMENTUM).movedim(1, -1)
            update = _orthogonalised(ahead.flatten(1))
            size = group["lr"] * _ADAMW_UPDATE_RMS * max(update.shape) ** 0.5
            kernel.mul_(1 - group["lr"] * group["weight_decay"]).movedim(1, -1).sub_(
                update.reshape(ahead.shape), alpha=size
            )
            kernel.grad = None
        super().step()


def _orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    """The matrix with its singular values brought near 1 by Newton-Schulz iterations."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    a, b, c = _POLYNOMIAL
    matrix = matrix / matrix.norm().clamp(min=1e-12)
    if matrix.is_cuda or (matrix.is_cpu and torch.cpu._is_avx512_bf16_supported()):
        matrix = matrix.bfloat16()
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
