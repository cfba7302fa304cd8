"""The fit of a drift beside an unknown object, by generalised least squares and Bayesian model selection."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.linalg
from cachetools import LRUCache

from invscat.linalg.backend import Backend
from invscat.physics.operator_cache import create_operator_caches
from invscat.preprocessing.drift.model import (
    BACKGROUND,
    COEFFICIENT_COUNT,
    COMMON_GAIN,
    PORT_GAINS,
    DriftModel,
)
from invscat.preprocessing.signal_model import SignalModel, compute_object_responses, select_pairs
from invscat.problem.array_types import BoolArray, ComplexArray, FloatArray

# A drift is smooth in frequency, so this many frequencies determine it. Each costs an eigendecomposition.
_MAX_FREQUENCY_COUNT = 5
# The noise floor is taken as this quantile of the total fields. A drift's estimate hardly depends on it.
_NOISE_FLOOR_QUANTILE = 0.25
# The standard deviations of a group's coefficients that are compared: from far below any analyzer's
# repeatability to about 10 K in water.
_PRIOR_STDS = np.geomspace(1e-4, 3e-2, 6)
# The iterations end once the coefficients move by less than this many standard deviations.
_STEP_TOLERANCE = 0.5
_MAX_ITERATIONS = 12


class _Criterion(NamedTuple):
    """What a drift must show to be kept.

    Attributes:
        min_evidence: by how much each group of terms must raise the logarithm of the marginal likelihood.
        object_variance_factor: the multiple of the object's fitted variance that is assumed.
    """

    min_evidence: float
    object_variance_factor: float


# Until a drift is removed it inflates the fitted variances and so hides itself, which the first criterion
# allows for. The second decides: a large centred object puts far more than the average variance into the
# few patterns that have the ring's symmetry, as a drift does. Empirical.
_CRITERIA = (_Criterion(2.0, 1.0), _Criterion(6.0, 10.0))


@dataclass(frozen=True)
class _NormalEquations:
    """The log-likelihood -½ θᵀ H θ + bᵀ θ of the flattened coefficients θ, up to a constant."""

    hessian: FloatArray
    gradient: FloatArray

    def solve_posterior(self, prior_stds: FloatArray) -> tuple[FloatArray, float]:
        """Return the posterior mean and the log marginal likelihood, for one prior std for each term."""
        stds = np.repeat(prior_stds, COEFFICIENT_COUNT)
        is_free = stds > 0
        free_stds = stds[is_free]
        precision = self.hessian[np.ix_(is_free, is_free)] * np.outer(free_stds, free_stds)
        factor = np.linalg.cholesky(precision + np.eye(len(precision)))
        whitened = scipy.linalg.solve_triangular(factor, free_stds * self.gradient[is_free], lower=True)
        mean = np.zeros_like(stds)
        mean[is_free] = free_stds * scipy.linalg.solve_triangular(factor.T, whitened)
        evidence = whitened @ whitened / 2 - np.log(np.diag(factor)).sum()
        return mean.reshape(-1, COEFFICIENT_COUNT), float(evidence)


class DriftFitter:
    """Fits the drift of one rig's scans. It keeps the signal models, which depend only on the pairs."""

    def __init__(self, model: DriftModel) -> None:
        self.model = model
        self._operator_caches = create_operator_caches(model.setup, Backend())
        self._signal_models: LRUCache[tuple[int, bytes], SignalModel] = LRUCache(_MAX_FREQUENCY_COUNT)

    def fit_coefficients(self, changes: ComplexArray) -> FloatArray:
        """Return the drift's coefficients for `changes` (F, T, R). Terms that the data do not need are 0.

        The object is a random term of the `SignalModel`, whose variance is fitted in turn with the drift. So
        the drift is read from what no object is likely to cause, such as the paths that miss the domain.
        """
        coefficients = np.zeros((self.model.term_count, COEFFICIENT_COUNT))
        pair_masks = dict(self._select_data(changes))
        for min_evidence, object_variance_factor in _CRITERIA:
            for _ in range(_MAX_ITERATIONS):
                equations = self._build_equations(changes, coefficients, pair_masks, object_variance_factor)
                previous = coefficients
                coefficients = _select_terms(equations, min_evidence)
                step = (coefficients - previous).ravel()
                if step @ equations.hessian @ step < _STEP_TOLERANCE**2:
                    break
            if not coefficients.any():
                break
        return coefficients

    def _select_data(self, changes: ComplexArray) -> Iterator[tuple[int, BoolArray]]:
        """Yield the index of each frequency to fit, evenly spaced, with its pairs (T, R)."""
        order = np.argsort(self.model.setup.frequencies)
        usable = order[(np.abs(changes) > 0).any(axis=(1, 2))[order]]
        positions = np.linspace(0, len(usable) - 1, min(len(usable), _MAX_FREQUENCY_COUNT))
        for index in usable[positions.round().astype(int)].tolist():
            yield index, select_pairs(self.model.setup, changes[index])

    def _build_equations(
        self,
        changes: ComplexArray,
        coefficients: FloatArray,
        pair_masks: dict[int, BoolArray],
        object_variance_factor: float,
    ) -> _NormalEquations:
        """Return the equations of the model linearized at `coefficients`, with the variances fitted there."""
        echo = self.model.remove_drift(changes, coefficients)
        derivatives = self.model.compute_patterns(coefficients)
        hessian = np.zeros((coefficients.size, coefficients.size))
        gradient = np.zeros(coefficients.size)
        for index, pair_mask in pair_masks.items():
            signal_model = self._get_signal_model(index, pair_mask)
            background_pattern, gain_pattern = derivatives[:, index, pair_mask]
            port_patterns = gain_pattern * self.model.port_incidence[:, pair_mask]
            patterns = np.vstack([background_pattern, gain_pattern, port_patterns])
            fit = signal_model.fit_variances(echo[index, pair_mask])
            fit = replace(fit, signal_ratios=object_variance_factor * fit.signal_ratios)
            patterns = signal_model.whiten_fields(patterns, fit)
            residual = signal_model.whiten_fields(echo[index, pair_mask], fit)
            spectra = self.model.spectra[index]
            gram = patterns.conj() @ patterns.T
            hessian += 2 * np.einsum("ia,ij,jb->iajb", spectra.conj(), gram, spectra).real.reshape(
                hessian.shape
            )
            gradient += 2 * (spectra.conj() * (patterns.conj() @ residual)[:, None]).real.ravel()
        return _NormalEquations(hessian, gradient + hessian @ coefficients.ravel())

    def _get_signal_model(self, index: int, pair_mask: BoolArray) -> SignalModel:
        key = (index, pair_mask.tobytes())
        if key not in self._signal_models:
            amplitudes = np.abs(self.model.reference_fields[index, pair_mask])
            self._signal_models[key] = SignalModel(
                compute_object_responses(self._operator_caches[index], pair_mask),
                np.hypot(amplitudes, np.quantile(amplitudes, _NOISE_FLOOR_QUANTILE)),
            )
        return self._signal_models[key]


def _select_terms(equations: _NormalEquations, min_evidence: float) -> FloatArray:
    """Return the coefficients under the prior that has the largest evidence, less a cost for each group.

    The search changes the prior of one group of terms at a time, starting from no drift.
    """
    groups = (BACKGROUND, COMMON_GAIN, PORT_GAINS)
    prior_stds = np.zeros(len(equations.gradient) // COEFFICIENT_COUNT)

    def score_prior(stds: FloatArray) -> float:
        return equations.solve_posterior(stds)[1] - min_evidence * sum(stds[group].any() for group in groups)

    while True:
        candidates = [prior_stds]
        for group in groups:
            for std in (0, *_PRIOR_STDS):
                candidates.append(prior_stds.copy())
                candidates[-1][group] = std
        best = max(candidates, key=score_prior)
        if best is prior_stds:
            return equations.solve_posterior(prior_stds)[0]
        prior_stds = best
