"""Applying a model to a measurement whose antennas may be a subset of those that it was trained for."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from invscat.inversion.frequency_data import stack_fields
from invscat.inversion.grouping import map_groups
from invscat.inversion.inverse_problem import InverseProblem
from invscat.inversion.parameterization import MaterialParameterization
from invscat.learning.models.geneisp.current_estimator import CurrentEstimator
from invscat.learning.models.model import Model
from invscat.learning.models.model_card import UncertaintyCalibration
from invscat.physics.resampling import resample_image
from invscat.problem.array_types import ComplexArray, FloatArray, IntArray
from invscat.problem.grid import Grid
from invscat.problem.setup import Setup
from invscat.problem.setup_mapping import SetupMapping


class NetworkPrediction(NamedTuple):
    """A network's output, in the parameters of an `InverseProblem`.

    Attributes:
        mean, std: (K, *cells). The standard deviation is the network's own, before calibration.
        channel_mask: (K, 1, ...), 1 for the channels that the network predicts.
        calibration: the model's, at the noise level of the data.
        currents: χE (F, T, C, *cells), if the network estimates them.
    """

    mean: Tensor
    std: Tensor
    channel_mask: Tensor
    calibration: UncertaintyCalibration
    currents: Tensor | None


@dataclass(frozen=True, eq=False)
class SetupAdapter:
    """A model for data of `setup`.

    Attributes:
        transmitter_indices: the transmitters of `setup` whose fields the network gets.
        mapping: from those fields to the fields of the model's setup.
    """

    model: Model
    setup: Setup
    transmitter_indices: IntArray
    mapping: SetupMapping

    @property
    def estimates_currents(self) -> bool:
        return isinstance(self.model.estimator, CurrentEstimator)

    @property
    def grid(self) -> Grid:
        """The model's grid or, for a model that takes coordinates, the setup's if that is finer."""
        model_grid = self.setup.domain.create_grid(self.model.estimator.grid.shape)
        image_grid = self.setup.get_image_grid()
        is_finer = image_grid.cell_count > model_grid.cell_count
        return image_grid if self.estimates_currents and is_finer else model_grid

    def predict_permittivity(self, fields: ComplexArray) -> FloatArray:
        """Return the network's permittivity for one scene's fields (F, T, R), without the physics update."""
        return self.model.predict(self._map_fields(fields))

    def predict_parameters(
        self, problem: InverseProblem, *, measurement_index: int = 0, symmetrize: bool
    ) -> NetworkPrediction:
        """Return `predict_batch` for one problem."""
        return self.predict_batch([problem], measurement_index=measurement_index, symmetrize=symmetrize)[0]

    def predict_batch(
        self, problems: Sequence[InverseProblem], *, measurement_index: int = 0, symmetrize: bool
    ) -> list[NetworkPrediction]:
        """Return the prediction from one measurement of each problem. Their parameterizations are equal.

        Args:
            symmetrize: whether to average over the symmetries of the setup.
        """
        fields = []
        calibrations = []
        for problem in problems:
            items = [data for data in problem.frequency_data if data.measurement_index == measurement_index]
            fields_by_frequency = {data.medium.frequency: data.fields for data in items}
            fields.append(self._map_fields(stack_fields(self.setup, fields_by_frequency)))
            noise = float(np.mean([data.noise_model.noise for data in items]))
            calibrations.append(self._interpolate_calibration(noise))

        def predict_group(indices: list[int]) -> list[NetworkPrediction]:
            outputs, currents = self._run_network(np.array([fields[index] for index in indices]), symmetrize)
            means, stds, mask = self._convert_outputs(torch.stack(outputs), problems[0].parameterization)
            return [
                NetworkPrediction(mean, std, mask, calibrations[index], scene_currents)
                for index, mean, std, scene_currents in zip(indices, means, stds, currents, strict=True)
            ]

        return map_groups(predict_group, (np.isnan(scene).tobytes() for scene in fields))

    def _run_network(
        self, fields: ComplexArray, symmetrize: bool
    ) -> tuple[tuple[Tensor, Tensor], Iterable[Tensor | None]]:
        """Return the mean and standard deviation, and any currents, for fields (B, F, T, R) with one mask."""
        if isinstance(self.model.estimator, CurrentEstimator):
            return self._predict_with_currents(self.model.estimator, fields)
        predict = self.model.predict_symmetrized_parameters if symmetrize else self.model.predict_parameters
        return predict(fields), [None] * len(fields)

    def _predict_with_currents(
        self, estimator: CurrentEstimator, fields: ComplexArray
    ) -> tuple[tuple[Tensor, Tensor], Tensor]:
        """Return the mean and standard deviation, and the currents of the setup's own transmitters."""
        model_setup = self.model.card.setup
        masked = self.model.mask_fields(fields)
        grid = model_setup.domain.create_grid(self.grid.shape)
        with torch.no_grad():
            mean, estimated = estimator.fuse_transmitters(masked, grid)
        field_shape = estimated.shape[2:]
        model_currents = estimated.new_full(
            (len(fields), model_setup.transmitters.count, *field_shape), math.nan
        )
        model_currents[:, masked.mask[0].any(dim=1)] = estimated * estimator.get_physics(grid).field_scale
        currents = estimated.new_full((len(fields), 1, self.setup.transmitters.count, *field_shape), math.nan)
        model_indices = np.unravel_index(self.mapping.indices[0, :, 0], model_setup.shape)[1]
        for index, model_index, sign in zip(
            self.transmitter_indices, model_indices, self.mapping.transmitter_signs, strict=True
        ):
            currents[:, 0, index] = float(sign) * model_currents[:, model_index]
        return (mean, estimator.estimate_heuristic_std(mean, grid)), currents

    def _convert_outputs(
        self, outputs: Tensor, parameterization: MaterialParameterization
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Convert the mean and standard deviation (2, B, K, *cells) to the problem's channels and grid.

        Several of the model's channels that fall in one of the problem's are averaged.
        """
        source = self.model.estimator.scaling
        target = parameterization.scaling
        backend = parameterization.backend
        # "σ" labels the conductivity, which the model may lack.
        source_channels = [*source.component_groups, "σ"][: source.channel_count]
        shared_counts = np.array(
            [
                [len(set(target_channel) & set(source_channel)) for source_channel in source_channels]
                for target_channel in (*target.component_groups, "σ")
            ]
        )
        total_counts = shared_counts.sum(axis=1, keepdims=True)
        matrix = shared_counts / total_counts.clip(1) * source.scale / target.scale[:, None]
        outputs = (backend.to_real(matrix) @ backend.to_real(outputs).flatten(3)).unflatten(
            3, outputs.shape[3:]
        )
        model_grid = self.setup.domain.create_grid(outputs.shape[3:])
        mean, std = resample_image(outputs, model_grid, parameterization.grid)
        channel_mask = backend.to_real(total_counts > 0).view(-1, *[1] * model_grid.ndim)
        return parameterization.clamp_parameters(mean), std, channel_mask

    def _map_fields(self, fields: ComplexArray) -> ComplexArray:
        """Return fields (F, T, R) in the layout of the model's setup, with NaN for the pairs it lacks."""
        mapped = np.full(self.model.card.setup.shape, np.nan, np.complex128)
        mapped.flat[self.mapping.indices] = fields[:, self.transmitter_indices] * self.mapping.signs
        return mapped

    def _interpolate_calibration(self, noise: float) -> UncertaintyCalibration:
        """Interpolate the model's calibration to a `noise` level, linearly in the logarithms."""
        rows = self.model.card.calibration
        noise = max(noise, rows[0].noise)
        log_levels = np.log([row.noise for row in rows])
        factors = {
            name: math.exp(
                np.interp(math.log(noise), log_levels, np.log([getattr(row, name) for row in rows]))
            )
            for name in ("prior", "spread", "updated_spread", "surprise")
        }
        return UncertaintyCalibration(noise=noise, **factors)
