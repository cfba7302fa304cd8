"""A regularizer of your own in Gauss-Newton: the L1 norm, for a few small scatterers."""

import numpy as np
import torch

import invscat


class L1Norm(invscat.Regularizer):
    """R(p) = Σ |p|. A differentiable regularizer would need `compute_value` alone."""

    def compute_value(self, parameters: torch.Tensor) -> torch.Tensor:
        return parameters.abs().sum()

    def apply_proximal(self, parameters: torch.Tensor, step_size: float) -> torch.Tensor:
        return torch.nn.functional.softshrink(parameters, step_size)


if __name__ == "__main__":
    scene = np.ones((64, 64))
    scene[20:24, 20:24] = 2.0
    scene[40:44, 36:40] = 2.0
    measurement = invscat.simulate(scene, "ring16", noise=0.05)
    for weight in (1.0, 10.0):
        method = invscat.GaussNewton(regularizer=L1Norm(), weight=weight)
        result = invscat.reconstruct(measurement, method=method)
        print(
            f"weight {weight}: {result.verdict}, occupied cells {np.count_nonzero(result.permittivity > 1)}"
        )
