"""Img-Interiors (Luo et al., 2024): coordinate MLPs of the material and the currents, fitted to one scene."""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import softplus

from invscat.inversion.driver import IterationDriver
from invscat.inversion.frequency_data import FrequencyData
from invscat.inversion.inverse_problem import InverseProblem
from invscat.inversion.method import Estimate, IterativeMethod
from invscat.inversion.methods.back_propagation import back_propagate_currents
from invscat.inversion.parameterization import MaterialParameterization, compute_contrast
from invscat.learning.models.coordinate_mlp import (
    CoordinateMlp,
    encode_positions,
    get_dominant_component,
    stack_cell_centers,
)
from invscat.limits import check_field_memory
from invscat.linalg.backend import autocast_bfloat16
from invscat.linalg.norms import compute_squared_magnitude, compute_squared_norm
from invscat.problem.arguments import IterationCount
from invscat.problem.schema import NonNegative, Positive

# The finest period of the positional encoding is then about a fifth of the domain.
_OCTAVE_COUNT = 5
# The learning rate rises linearly over these iterations, and decays exponentially to this fraction.
_WARMUP_ITERATIONS = 50
_FINAL_RATE_FRACTION = 0.1
# The material's lower bound is a softplus, which keeps a gradient. The offset starts it just above the bound.
_SOFTPLUS_OFFSET = -0.2
_SOFTPLUS_SHARPNESS = 5.0
# The networks are costly per point, so an iteration samples a coarse grid and a few transmitters.
_CELLS_PER_WAVELENGTH = 11
_TRANSMITTERS_PER_ITERATION = 4
# Bounds the activations' memory when the material is evaluated on a fine grid.
_POINTS_PER_CHUNK = 2**14


@dataclass(frozen=True, kw_only=True)
class ImgInteriors(IterativeMethod):
    """Minimises data loss + state_weight state loss + tv_weight total variation over the weights, by Adam.

    Attributes:
        width, depth: of each MLP; by default the published sizes.
        learning_rate: by default three times the published rate, which the warm-up makes stable.
        state_weight: the state loss is relative to the back-propagated currents, which are too weak.
        tv_weight: by default the published one.
    """

    name = "img-interiors"

    max_iterations: IterationCount = 3000
    width: Annotated[int, Field(ge=1, le=2048)] = 256
    depth: Annotated[int, Field(ge=1, le=32)] = 8
    learning_rate: Positive = 1.5e-3
    state_weight: Positive = 0.25
    tv_weight: NonNegative = 0.01

    def solve(self, problem: InverseProblem, driver: IterationDriver) -> Estimate:
        solver = _NetworkSolver(self, problem)
        driver.run_stage("Fitting the networks", solver)
        return Estimate(solver.parameters)


class _CurrentModel:
    """One frequency's network for the currents, relative to the incident field."""

    def __init__(
        self, options: ImgInteriors, data: FrequencyData, parameterization: MaterialParameterization
    ) -> None:
        setup = data.setup
        region_mask = parameterization.region_mask
        self._data = data
        self._contrast_matrix = parameterization.build_contrast_matrix(data.operator_cache)
        self._operators = data.get_operators(parameterization.grid)
        self._incident = self._operators.transmitters.on_cells()
        self._carriers = get_dominant_component(self._incident) * region_mask
        self._measured_transmitters = data.mask.any(dim=1).nonzero()[:, 0]
        back_propagated = back_propagate_currents(self._operators, data.measured, data.mask, region_mask)
        self._data_scale = compute_squared_norm(data.measured) / len(self._measured_transmitters)
        self._state_scale = compute_squared_norm(back_propagated) / len(self._measured_transmitters)
        positions = setup.transmitters.get_positions(setup.ndim)
        # Transmitters at one position differ in their polarization.
        features = np.c_[positions / abs(positions).max(), setup.transmitters.get_polarizations(setup.mode)]
        codes = encode_positions(torch.from_numpy(features), _OCTAVE_COUNT)
        self._transmitter_codes = codes.float().to(data.mask.device)
        position_size = 2 * setup.ndim * _OCTAVE_COUNT
        self.network = CoordinateMlp(
            codes.shape[1], position_size, 2 * len(setup.components), options.width, options.depth
        )

    def compute_losses(
        self, parameters: Tensor, position_codes: Tensor, generator: torch.Generator
    ) -> Tensor:
        """Return the relative squared residuals of the data and state equations, for random transmitters."""
        operators = self._operators
        order = torch.randperm(len(self._measured_transmitters), generator=generator)
        indices = self._measured_transmitters[order[:_TRANSMITTERS_PER_ITERATION]]
        with autocast_bfloat16(position_codes.device):
            outputs = self.network(self._transmitter_codes[indices], position_codes)
        envelopes = torch.view_as_complex(outputs.unflatten(-1, (-1, 2))).mT
        currents = envelopes.unflatten(-1, operators.grid.shape) * self._carriers[indices]
        data_residual = self._data.measured[indices] - self._data.mask[indices] * operators.radiate(currents)
        contrast = compute_contrast(self._contrast_matrix, parameters)
        state_residual = contrast * (self._incident[indices] + operators.green(currents)) - currents
        data_loss = compute_squared_magnitude(data_residual).sum() / self._data_scale
        state_loss = compute_squared_magnitude(state_residual).sum() / self._state_scale
        return torch.stack([data_loss, state_loss]) / len(indices)


class _NetworkSolver:
    """Adam on the material network and on each frequency's current network."""

    def __init__(self, options: ImgInteriors, problem: InverseProblem) -> None:
        coarse_problem = problem.coarsen_grid(_CELLS_PER_WAVELENGTH)
        if problem.grid.ndim == 3 and coarse_problem.grid.cell_count >= problem.grid.cell_count:
            coarse_problem = problem
        grid = coarse_problem.grid
        point_count = len(problem.frequency_data) * _TRANSMITTERS_PER_ITERATION * grid.cell_count
        # Two real activations take the memory of one complex field value.
        check_field_memory(point_count * options.width * options.depth // 2)
        self.misfit = 1.0
        self._options = options
        self._parameterization = problem.parameterization
        self._coarse_parameterization = coarse_problem.parameterization
        self._device = problem.parameterization.backend.device
        self._cell_centers = stack_cell_centers(grid)
        self._generator = torch.Generator().manual_seed(0)
        self._iteration = 0
        channel_count = len(problem.parameterization.lower)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            self._material_network = CoordinateMlp(
                1, 2 * grid.ndim * _OCTAVE_COUNT, channel_count, options.width, options.depth
            )
            self._current_models = [
                _CurrentModel(options, data, coarse_problem.parameterization)
                for data in problem.frequency_data
            ]
        networks = nn.ModuleList([self._material_network, *(model.network for model in self._current_models)])
        networks.to(self._device)
        self._optimizer = torch.optim.Adam(networks.parameters(), options.learning_rate, fused=True)

    @property
    def parameters(self) -> Tensor:
        parameterization = self._parameterization
        with torch.no_grad():
            position_codes = self._encode_points(stack_cell_centers(parameterization.grid))
            return parameterization.clamp_parameters(
                self._evaluate_material(position_codes, parameterization)
            )

    @torch.enable_grad()
    def step(self) -> bool:
        options = self._options
        centers = self._cell_centers
        # A random point in each cell, so that the networks are fitted between the centres too.
        offsets = torch.rand(centers.shape, generator=self._generator, dtype=centers.dtype) - 0.5
        position_codes = self._encode_points(centers + self._coarse_parameterization.grid.spacing * offsets)
        with autocast_bfloat16(self._device):
            parameters = self._evaluate_material(position_codes, self._coarse_parameterization)
        total_variation = sum(parameters.diff(dim=axis).abs().mean() for axis in range(1, parameters.ndim))
        losses = [
            model.compute_losses(parameters, position_codes, self._generator)
            for model in self._current_models
        ]
        data_loss, state_loss = torch.stack(losses).mean(dim=0)
        self._optimizer.zero_grad()
        (data_loss + options.state_weight * state_loss + options.tv_weight * total_variation).backward()
        warmup = min((self._iteration + 1) / _WARMUP_ITERATIONS, 1)
        decay = _FINAL_RATE_FRACTION ** (self._iteration / options.max_iterations)
        self._optimizer.param_groups[0]["lr"] = options.learning_rate * warmup * decay
        self._optimizer.step()
        self._iteration += 1
        self.misfit = math.sqrt(data_loss.item())
        return False

    def _encode_points(self, points: Tensor) -> Tensor:
        grid = self._coarse_parameterization.grid
        normalized = (points - points.new_tensor(grid.center)) / (grid.longest_side / 2)
        return encode_positions(normalized, _OCTAVE_COUNT).float().to(self._device)

    def _evaluate_material(
        self, position_codes: Tensor, parameterization: MaterialParameterization
    ) -> Tensor:
        condition = torch.zeros(1, 1, device=self._device)
        chunks = position_codes.split(_POINTS_PER_CHUNK)
        outputs = torch.cat([self._material_network(condition, chunk)[0] for chunk in chunks])
        lower = parameterization.lower
        unbounded = outputs.T.unflatten(1, parameterization.grid.shape).to(lower)
        excess = softplus(unbounded - lower + _SOFTPLUS_OFFSET, beta=_SOFTPLUS_SHARPNESS)
        return lower + excess * parameterization.region_mask
