"""Self-supervised training through the differentiable solver.

The loss uses no true image: it is the misfit between the predicted images' fields and the measured fields.
"""

import torch
from torch import nn

import invscat

CELL_COUNT = 16
TRANSMITTER_COUNT = 6
RECEIVER_COUNT = 12
SETUP = {
    "mode": "tm",
    "frequencies": [1e9],
    "domain": {"size": [0.4, 0.4], "cells": [CELL_COUNT, CELL_COUNT]},
    "transmitters": {"ring": {"count": TRANSMITTER_COUNT, "radius": 0.6}},
    "receivers": {"ring": {"count": RECEIVER_COUNT, "radius": 0.7}},
}
# The network predicts on a coarser grid, since the fields resolve no finer detail.
COARSE_CELL_COUNT = 8
# The untrained network then predicts a weak scatterer, with a contrast of about 0.07.
CONTRAST_SCALE = 0.1
# Empirical: small enough to train in seconds on a CPU.
HIDDEN_SIZE = 128
BATCH_SIZE = 16
STEP_COUNT = 150
LEARNING_RATE = 3e-3


def sample_scenes(scene_count: int) -> torch.Tensor:
    """Return permittivities (scene, y, x): Gaussians with a peak of 1.5 at random positions."""
    coordinates = torch.linspace(-1, 1, CELL_COUNT)
    center_x, center_y = torch.rand(2, scene_count, 1, 1) - 0.5
    squared_distances = (coordinates - center_x) ** 2 + (coordinates[:, None] - center_y) ** 2
    return 1 + 0.5 * torch.exp(-8 * squared_distances)


def predict_permittivity(network: nn.Module, normalized_fields: torch.Tensor) -> torch.Tensor:
    """Map complex fields (scene, frequency, transmitter, receiver) to permittivities (scene, y, x)."""
    features = torch.view_as_real(normalized_fields).flatten(1)
    outputs = network(features).view(-1, 1, COARSE_CELL_COUNT, COARSE_CELL_COUNT)
    contrast = nn.functional.interpolate(nn.functional.softplus(outputs), CELL_COUNT, mode="bicubic")
    return 1 + CONTRAST_SCALE * contrast[:, 0]


def main() -> None:
    torch.manual_seed(0)
    physics = invscat.Physics(invscat.load_setup(SETUP))
    network = nn.Sequential(
        nn.Linear(2 * TRANSMITTER_COUNT * RECEIVER_COUNT, HIDDEN_SIZE),
        nn.GELU(),
        nn.Linear(HIDDEN_SIZE, COARSE_CELL_COUNT**2),
    )
    optimizer = torch.optim.Adam(network.parameters(), LEARNING_RATE)
    test_scenes = sample_scenes(64)
    test_fields = physics(test_scenes)
    field_scale = test_fields.abs().mean()

    for step in range(STEP_COUNT + 1):
        if step % 50 == 0:
            with torch.no_grad():
                test_images = predict_permittivity(network, test_fields / field_scale)
            relative_rmse = (test_images / test_scenes - 1).square().mean().sqrt()
            print(f"step {step}: error {relative_rmse:.4f}")
        measured_fields = physics(sample_scenes(BATCH_SIZE))
        images = predict_permittivity(network, measured_fields / field_scale)
        residuals = (physics(images) - measured_fields) / field_scale
        loss = residuals.abs().square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


if __name__ == "__main__":
    main()
