"""The interface of a user's regularizer."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

# The proximal problem is strongly convex, and the outer iterations correct what is left of it.
_PROXIMAL_ITERATIONS = 10


class Regularizer(ABC):
    """A convex function R(p) of the parameters (K, *cells).

    A differentiable one needs `compute_value` alone. Override `apply_proximal` if R is not differentiable,
    or if its proximal operator has a closed form, which is faster.
    """

    @abstractmethod
    def compute_value(self, parameters: Tensor) -> Tensor:
        """Return R(parameters), a scalar."""

    def apply_proximal(self, parameters: Tensor, step_size: float) -> Tensor:
        """Return the p that minimises step_size R(p) + ½ ‖p - parameters‖²; by default by L-BFGS."""
        with torch.inference_mode(False), torch.enable_grad():
            center = parameters.clone()
            solution = parameters.clone().requires_grad_()
            optimizer = torch.optim.LBFGS(
                [solution], max_iter=_PROXIMAL_ITERATIONS, line_search_fn="strong_wolfe"
            )

            def compute_objective() -> Tensor:
                objective = step_size * self.compute_value(solution) + (solution - center).square().sum() / 2
                (solution.grad,) = torch.autograd.grad(objective, solution)
                return objective.detach()

            optimizer.step(compute_objective)
        return solution.detach()


@dataclass(frozen=True, eq=False)
class Tikhonov(Regularizer):
    """R(p) = ½ Σ weights (p - reference)². Tensors broadcast against the parameters."""

    weights: Tensor | float = 1.0
    reference: Tensor | float = 0.0

    def compute_value(self, parameters: Tensor) -> Tensor:
        return (self.weights * (parameters - self.reference).square()).sum() / 2

    def apply_proximal(self, parameters: Tensor, step_size: float) -> Tensor:
        return (parameters - self.reference).div_(1 + step_size * self.weights).add_(self.reference)
