"""A network's input: the principal components of the fields, Wiener-filtered for noise and missing pairs."""

import math
from collections.abc import Sequence
from threading import Lock
from typing import NamedTuple, Self

import torch
from cachetools import LRUCache
from torch import Tensor, nn

# Relative to the RMS field. Noise is assumed to be at least this, and weaker components are dropped.
# Empirical: a lower floor keeps more detail, and amplifies the errors of the simulation.
_MIN_NOISE = 0.015
# Below a tenth of the noise floor, the Wiener gain is under 1%.
_MIN_SINGULAR_VALUE = _MIN_NOISE / 10
# A prior with the weight of one sample. It decides where too few pairs are left to estimate the noise.
_PRIOR_NOISE = 0.1
# Centres the logarithm of the noise level, since e⁻² is in the middle of the trained range.
_LOG_NOISE_OFFSET = 2
# Keep the logarithm of an empty scene's amplitude, and the division by it, finite.
_MIN_FEATURE_AMPLITUDE = 1e-3
_MIN_AMPLITUDE = 1e-15
# The network gets the mean Wiener gain in each of this many bands of consecutive components.
_BAND_COUNT = 8
# The noise level, the amplitude and the bands' gains.
EXTRA_FEATURE_COUNT = 2 + _BAND_COUNT
# More than the masks that the batch sampler cycles through.
_CACHED_MASK_COUNT = 96
# Threads share the shipped models. A lock in each instance would prevent copying them.
_CACHE_LOCK = Lock()


class EncodedFields(NamedTuple):
    """The network's input (B, features), and each scene's RMS field (B, 1) relative to the training set's."""

    features: Tensor
    amplitude: Tensor


class _MaskedBasis(NamedTuple):
    """The SVD U diag(s) Vᵀ of the scaled principal components, restricted to the measured pairs.

    Attributes:
        band_weights: (singular values, bands), the mean of V² over each band's components.
    """

    left_vectors: Tensor
    singular_values: Tensor
    right_vectors: Tensor
    band_weights: Tensor


class PcaEncoder(nn.Module):
    """The posterior mean of the whitened components, V diag(s / (s² + σ²)) Uᵀ d, given the data d.

    The output has the same meaning for every mask and noise level, so that one network serves all. The noise
    variance σ² is estimated from the part of d outside the span of the training fields.

    Attributes:
        basis: (2 F T R, components), the principal directions of the real and imaginary parts.
        log_strengths: (components,), the logarithm of each component's standard deviation.
        log_scales: (F,), the logarithm of the RMS training field at each frequency.
    """

    basis: Tensor
    log_strengths: Tensor
    log_scales: Tensor

    def __init__(self, field_shape: Sequence[int], component_count: int) -> None:
        super().__init__()
        self.register_buffer("basis", torch.zeros(2 * math.prod(field_shape), component_count))
        self.register_buffer("log_strengths", torch.zeros(component_count))
        self.register_buffer("log_scales", torch.zeros(field_shape[0]))
        self._basis_cache: LRUCache[tuple[bytes, torch.device], _MaskedBasis] = LRUCache(_CACHED_MASK_COUNT)

    @classmethod
    def fit_to_fields(cls, fields: Tensor, mask: Tensor, max_component_count: int) -> Self:
        """Return the encoder for noise-free fields (B, F, T, R) with a mask (F, T, R)."""
        power = (fields.abs().double().square() * mask).sum(dim=(2, 3)) / mask.sum(dim=(1, 2))
        # The buffers are rounded to the model file's half precision, so that training and inference agree.
        log_scales = (power.mean(dim=0).log() / 2).half().float()
        rows, _ = _normalize_fields(fields, mask, log_scales)
        _, singular_values, right_vectors = torch.linalg.svd(rows, full_matrices=False)
        component_stds = singular_values[:max_component_count] / len(rows) ** 0.5
        component_stds = component_stds[component_stds > _MIN_NOISE]
        encoder = cls(fields.shape[1:], len(component_stds))
        encoder.basis.copy_(right_vectors[: len(component_stds)].T.half())
        encoder.log_strengths.copy_(component_stds.log().half())
        encoder.log_scales.copy_(log_scales)
        return encoder

    @property
    def component_count(self) -> int:
        return len(self.log_strengths)

    def forward(self, fields: Tensor, mask: Tensor) -> EncodedFields:
        """Encode fields (B, F, T, R) with a mask (F, T, R)."""
        basis = self._get_masked_basis(mask)
        rows, amplitude = _normalize_fields(fields, mask, self.log_scales)
        coefficients = rows @ basis.left_vectors
        signal_variances = basis.singular_values.square()
        noise_variance = _estimate_noise_variance(coefficients, signal_variances, 2 * mask.sum())
        gains = signal_variances / (signal_variances + noise_variance)
        features = [
            (coefficients * gains / basis.singular_values) @ basis.right_vectors,
            noise_variance.log() / 2 + _LOG_NOISE_OFFSET,
            amplitude.clamp_min(_MIN_FEATURE_AMPLITUDE).log(),
            2 * gains @ basis.band_weights - 1,
        ]
        return EncodedFields(torch.cat(features, dim=1), amplitude)

    def encode_groups(self, groups: Sequence[tuple[Tensor, Tensor]]) -> EncodedFields:
        """Encode and concatenate groups of fields, each with its own mask, in single precision."""
        with torch.autocast(self.basis.device.type, enabled=False):
            features, amplitudes = zip(*(self(fields, mask) for fields, mask in groups), strict=True)
            return EncodedFields(torch.cat(features), torch.cat(amplitudes))

    def _get_masked_basis(self, mask: Tensor) -> _MaskedBasis:
        key = (mask.cpu().numpy().tobytes(), self.basis.device)
        with _CACHE_LOCK:
            if key not in self._basis_cache:
                self._basis_cache[key] = self._compute_masked_basis(mask)
            return self._basis_cache[key]

    def _compute_masked_basis(self, mask: Tensor) -> _MaskedBasis:
        row_mask = mask.flatten().repeat_interleave(2)[:, None]
        matrix = (self.basis * self.log_strengths.exp() * row_mask).double()
        eigenvalues, eigenvectors = torch.linalg.eigh(matrix.T @ matrix)
        is_significant = eigenvalues > _MIN_SINGULAR_VALUE**2
        singular_values = eigenvalues[is_significant].sqrt()
        vectors = eigenvectors[:, is_significant]
        bands = vectors.square().tensor_split(_BAND_COUNT)
        band_weights = torch.stack([band.sum(dim=0) / max(len(band), 1) for band in bands], dim=1)
        factors = (matrix @ vectors / singular_values, singular_values, vectors.T, band_weights)
        return _MaskedBasis(*(factor.float().contiguous() for factor in factors))


def _estimate_noise_variance(coefficients: Tensor, signal_variances: Tensor, value_count: Tensor) -> Tensor:
    """Return σ² (B, 1): the squared residual of the Wiener filter, divided by its degrees of freedom.

    Args:
        coefficients: Uᵀ d, (B, singular values).
        value_count: the number of real values in d, which is also ‖d‖² after normalisation.
    """
    residual_fractions = (_MIN_NOISE**2 / (signal_variances + _MIN_NOISE**2)).square()
    signal_fractions = 1 - residual_fractions
    squared_residual = (value_count - coefficients.square() @ signal_fractions).clamp_min(0)[:, None]
    degrees_of_freedom = value_count - signal_fractions.sum()
    return (squared_residual + _PRIOR_NOISE**2) / (degrees_of_freedom + 1) + _MIN_NOISE**2


def _normalize_fields(fields: Tensor, mask: Tensor, log_scales: Tensor) -> tuple[Tensor, Tensor]:
    """Return the real and imaginary parts (B, 2 F T R) with a mean square of 1, and the RMS field (B, 1)."""
    weights = mask * (-log_scales).exp()[:, None, None]
    rows = torch.view_as_real(fields * weights).flatten(1)
    amplitude = (rows.norm(dim=1, keepdim=True) / mask.sum().sqrt()).clamp_min(_MIN_AMPLITUDE)
    return rows * (2**0.5 / amplitude), amplitude
