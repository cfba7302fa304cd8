"""The optimisers: Muon for selected weight matrices with AdamW for the other weights, or plain Adam."""

import math
from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

# The key, in each parameter group, of its learning rate divided by the schedule's.
RATE_FACTOR_KEY = "rate_factor"
# Empirical: orthogonalised updates are stable at this multiple of Adam's learning rate.
_MUON_RATE_FACTOR = 5.0
# Empirical: more weight decay limits overfitting, and slows short runs.
_WEIGHT_DECAY = 0.02
# Empirical: shorter averages than PyTorch's defaults, which suits runs of a few thousand steps.
_ADAMW_BETAS = (0.9, 0.98)
_MUON_MOMENTUM = 0.9
# The quintic Newton-Schulz iteration of Jordan et al. (2024), which brings singular values near 1.
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
_NEWTON_SCHULZ_ITERATIONS = 5
# The rms of a typical AdamW update over its learning rate, which Muon's is scaled to (Liu et al., 2025).
_ADAMW_UPDATE_RMS = 0.2


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, orthogonalised for each matrix, with decoupled weight decay.

    `torch.optim.Muon` iterates in bfloat16 and matrix by matrix. That takes over ten times as long on a CPU
    without such instructions, and is bound by kernel launches on a GPU.
    """

    def __init__(self, matrices: Sequence[Tensor]) -> None:
        super().__init__(matrices, {"lr": 0.0, RATE_FACTOR_KEY: _MUON_RATE_FACTOR})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        matrices_by_shape = defaultdict(list)
        for matrix in group["params"]:
            if matrix.grad is not None:
                matrices_by_shape[matrix.shape].append(matrix)
        for shape, matrices in matrices_by_shape.items():
            updates = orthogonalize_matrices(torch.stack(list(map(self._advance_momentum, matrices))))
            step_size = group["lr"] * _ADAMW_UPDATE_RMS * math.sqrt(max(shape))
            for matrix, update in zip(matrices, updates, strict=True):
                matrix.mul_(1 - group["lr"] * _WEIGHT_DECAY).sub_(update, alpha=step_size)

    def _advance_momentum(self, matrix: Tensor) -> Tensor:
        """Add the gradient to its moving average, and return Nesterov's look-ahead."""
        assert matrix.grad is not None
        state = self.state[matrix]
        if not state:
            state["momentum_buffer"] = torch.zeros_like(matrix)
        momentum = state["momentum_buffer"].lerp_(matrix.grad, 1 - _MUON_MOMENTUM)
        return matrix.grad.lerp(momentum, _MUON_MOMENTUM)


def orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Return about U Vᵀ for each of `matrices` (B, rows, columns) with the SVD U S Vᵀ."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize_matrices(matrices.mT).mT
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    matrices = normalize(matrices, dim=(1, 2))
    for _ in range(_NEWTON_SCHULZ_ITERATIONS):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=linear)
    return matrices


def create_optimizers(
    name: str, module: nn.Module, muon_matrices: Sequence[Tensor]
) -> list[torch.optim.Optimizer]:
    """Return optimisers that together cover the weights of `module`. `name` is "adam" or "muon"."""
    if name == "adam":
        return [torch.optim.Adam([{"params": list(module.parameters()), RATE_FACTOR_KEY: 1.0}], fused=True)]
    muon_ids = {id(matrix) for matrix in muon_matrices}
    other_weights = [weights for weights in module.parameters() if id(weights) not in muon_ids]
    adamw_group = {"params": other_weights, RATE_FACTOR_KEY: 1.0}
    adamw = torch.optim.AdamW([adamw_group], betas=_ADAMW_BETAS, weight_decay=_WEIGHT_DECAY, fused=True)
    if not muon_matrices:
        return [adamw]
    return [adamw, Muon(muon_matrices)]
