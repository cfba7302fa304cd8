"""Trained models as an inversion method: their networks, the physics update and the uncertainty."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import torch
from pydantic import SkipValidation
from torch import Tensor

from invscat.errors import ConvergenceError
from invscat.inversion.batched_method import BatchedMethod, SceneSolver, create_finished_solver
from invscat.inversion.driver import IterationDriver
from invscat.inversion.inverse_problem import InverseProblem
from invscat.inversion.method import Estimate
from invscat.inversion.methods.map_refinement import MapEstimate, prepare_refinements
from invscat.learning.models.setup_adapter import NetworkPrediction, SetupAdapter
from invscat.problem.findings import Finding
from invscat.problem.grid import Grid
from invscat.problem.material import ANISOTROPIES
from invscat.problem.setup import Setup
from invscat.progress import Progress

_OUT_OF_DISTRIBUTION = Finding(
    "out-of-distribution",
    "warning",
    "the physics update changed the network's image more than it does for the model's validation scenes. "
    "The object is probably unlike its training scenes, and the uncertainty too small. Compare the image "
    'with that of `method="gauss-newton"`.',
)


@dataclass(frozen=True, kw_only=True)
class LearnedMethod(BatchedMethod):
    """Fuses the predictions of a model for each measurement.

    Attributes:
        adapters: in the order of the problem's measurements.
        update: whether the physics update follows, for models that have one.
    """

    adapters: SkipValidation[Sequence[SetupAdapter]]
    update: bool = True

    @property
    def name(self) -> str:
        return " + ".join(dict.fromkeys(adapter.model.name for adapter in self.adapters))

    @property
    def default_anisotropy(self) -> str:
        return max((adapter.model.card.anisotropy for adapter in self.adapters), key=ANISOTROPIES.index)

    @property
    def estimates_currents(self) -> bool:
        return len(self.adapters) == 1 and self.adapters[0].estimates_currents

    @property
    def misfit_advice(self) -> str | None:
        if not self._has_physics_update:
            return super().misfit_advice
        return (
            "the model's image does not explain the data, so the object is probably unlike its training "
            "scenes. Omit `model=`."
        )

    @property
    def _has_physics_update(self) -> bool:
        return all(adapter.model.card.has_physics_update for adapter in self.adapters)

    def choose_grid(self, setups: Sequence[Setup], image_grid: Grid) -> Grid:
        return max((adapter.grid for adapter in self.adapters), key=lambda grid: grid.cell_count)

    def solve(self, problem: InverseProblem, driver: IterationDriver) -> Estimate:
        """Return the estimate. After a physics update, it has "converged" if it explains the data."""
        if not (self.update and self._has_physics_update):
            return super().solve(problem, driver)
        # If the forward solve fails, the evaluation rejects the network's own image.
        with suppress(ConvergenceError):
            return super().solve(problem, driver)
        return replace(self, update=False).solve(problem, driver)

    def prepare_solvers(self, problems: Sequence[InverseProblem], progress: Progress) -> list[SceneSolver]:
        is_updated = self.update and self._has_physics_update
        predictions = [
            adapter.predict_batch(problems, measurement_index=index, symmetrize=is_updated)
            for index, adapter in enumerate(self.adapters)
        ]
        fusions = [_InverseVarianceFusion(items) for items in zip(*predictions, strict=True)]
        if not is_updated:
            estimates = map(self._create_network_estimate, problems, fusions, strict=True)
            return list(map(create_finished_solver, estimates))
        refiners = prepare_refinements(
            problems,
            [fusion.mean for fusion in fusions],
            [fusion.fuse_std([item.prior**0.5 for item in fusion.calibrations]) for fusion in fusions],
            is_cell_averaged=all(adapter.model.card.averaged for adapter in self.adapters),
        )
        return [
            partial(self._finish_update, *items) for items in zip(problems, fusions, refiners, strict=True)
        ]

    def _create_network_estimate(self, problem: InverseProblem, fusion: _InverseVarianceFusion) -> Estimate:
        std = fusion.fuse_std([calibration.spread for calibration in fusion.calibrations])
        return Estimate(
            fusion.mean,
            uncertainty=problem.parameterization.decode_permittivity_std(std),
            currents=fusion.predictions[0].currents if self.estimates_currents else None,
            rival_policy="skip",
        )

    def _finish_update(
        self,
        problem: InverseProblem,
        fusion: _InverseVarianceFusion,
        refine_parameters: Callable[[IterationDriver], MapEstimate],
        driver: IterationDriver,
    ) -> Estimate:
        refined = refine_parameters(driver)
        calibrations = fusion.calibrations
        max_squared_distance = sum(calibration.surprise for calibration in calibrations)
        is_out_of_distribution = refined.squared_mahalanobis_distance > max_squared_distance
        std = fusion.fuse_std([calibration.updated_spread for calibration in calibrations])
        has_stalled = not (refined.meets_discrepancy_criterion or driver.is_stopped)
        return Estimate(
            refined.parameters,
            method=self.name,
            uncertainty=problem.parameterization.decode_permittivity_std(std),
            findings=[_OUT_OF_DISTRIBUTION] if is_out_of_distribution else [],
            jacobians=refined.jacobians,
            rival_policy="skip",
            stop_reason="stalled" if has_stalled else driver.stop_reason,
        )


class _InverseVarianceFusion:
    """The mean of several predictions, weighted in each cell by the inverse of their variances."""

    def __init__(self, predictions: Sequence[NetworkPrediction]) -> None:
        self.predictions = predictions
        self.calibrations = [prediction.calibration for prediction in predictions]
        # The small constants avoid 0 / 0 outside the region, and in channels that no model predicts.
        weights = torch.stack(
            [
                prediction.channel_mask / ((prediction.calibration.spread * prediction.std) ** 2 + 1e-12)
                for prediction in predictions
            ]
        )
        self._weights = weights / weights.sum(dim=0).clamp_min(1e-30)
        self.mean = (self._weights * torch.stack([prediction.mean for prediction in predictions])).sum(dim=0)

    def fuse_std(self, factors: Sequence[float]) -> Tensor:
        """Return the weighted mean of factor x standard deviation. The networks' errors are correlated."""
        stds = [prediction.std * factor for prediction, factor in zip(self.predictions, factors, strict=True)]
        return (self._weights * torch.stack(stds)).sum(dim=0)
