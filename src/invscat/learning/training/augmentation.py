"""Data augmentation: noise, systematic errors, and dropout of antennas and frequencies."""

import math

import numpy as np
import torch
from torch import Tensor

from invscat.learning.models.estimator import MaskedFields
from invscat.problem.array_types import BoolArray, FloatArray
from invscat.problem.setup import Setup

# The highest relative noise level that a model is trained and calibrated for, as in GenEISP's paper.
MAX_NOISE = 0.3
# Avoids 0 / 0 for an empty scene.
_MIN_RMS_FIELD = 1e-30
# The dropout probabilities are empirical: they trade accuracy on complete data against that on subsets.
_TRANSMITTER_DROPOUT_PROBABILITY = 0.65
_EVEN_SPACING_PROBABILITY = 0.5
_RECEIVER_DROPOUT_PROBABILITY = 0.25
_FREQUENCY_DROPOUT_PROBABILITY = 0.3
_FREQUENCY_KEEP_PROBABILITY = 0.6
# An exponent above 1 favours few remaining transmitters, which is the harder case.
_TRANSMITTER_COUNT_EXPONENT = 1.3
_RECEIVER_DROPOUT_FRACTION_RANGE = (0.05, 0.5)


def add_measurement_errors(
    noise_free: MaskedFields, noise_levels: FloatArray, model_error: float, rng: np.random.Generator
) -> Tensor:
    """Return the fields (B, F, T, R) with white noise and systematic errors.

    Many receivers average white noise out, but not a gain error or clutter. So each transmitter gets a
    random gain, and another scene of the batch is added as clutter.

    Args:
        noise_levels: (B,), relative to each scene's RMS field at each frequency.
        model_error: the typical relative size of the systematic errors.
    """
    fields = noise_free.fields
    generator = torch.Generator(fields.device)
    generator.manual_seed(int(rng.integers(2**62)))

    def sample_complex_normal(*shape: int) -> Tensor:
        return torch.view_as_complex(torch.randn(*shape, 2, generator=generator, device=fields.device))

    real_fields = torch.view_as_real(fields)
    value_counts = (2 * noise_free.mask.sum(dim=(1, 2))).clamp_min(1)
    rms = (real_fields.flatten(2).norm(dim=2) / value_counts.sqrt())[..., None, None]
    noise_std = rms * torch.from_numpy(noise_levels).to(rms).view(-1, 1, 1, 1)
    unit_noise = torch.view_as_real(sample_complex_normal(*fields.shape))
    noisy = torch.view_as_complex(torch.addcmul(real_fields, unit_noise, noise_std[..., None]))
    if not model_error:
        return noisy
    other_scenes = (fields / rms.clamp_min(_MIN_RMS_FIELD)).roll(1, dims=0)
    clutter = other_scenes * rms * sample_complex_normal(*rms.shape)
    gain_errors = fields * sample_complex_normal(*fields.shape[:3], 1)
    scene_factors = sample_complex_normal(len(fields), 1, 1, 1).real
    # Two terms, each with a complex factor of variance 2, have an RMS of 2.
    return noisy + (gain_errors + clutter) * scene_factors * (model_error / 2)


def sample_dropout_mask(setup: Setup, rng: np.random.Generator) -> BoolArray:
    """Return a random mask (F, T, R) of the samples that remain when antennas or frequencies are missing."""
    frequency_count, transmitter_count, _ = setup.shape
    mask = np.ones(setup.shape, bool)
    if transmitter_count > 1 and rng.random() < _TRANSMITTER_DROPOUT_PROBABILITY:
        mask &= _sample_transmitter_mask(transmitter_count, rng)[:, None]
    if mask.all() or rng.random() < _RECEIVER_DROPOUT_PROBABILITY:
        mask &= _sample_receiver_mask(setup, rng)
    if frequency_count > 1 and rng.random() < _FREQUENCY_DROPOUT_PROBABILITY:
        mask &= (rng.random(frequency_count) < _FREQUENCY_KEEP_PROBABILITY)[:, None, None]
    return mask


def _sample_transmitter_mask(transmitter_count: int, rng: np.random.Generator) -> BoolArray:
    """Return (T,), True for an evenly spaced or a random subset."""
    subset_size = math.ceil((transmitter_count - 1) * rng.random() ** _TRANSMITTER_COUNT_EXPONENT)
    offsets = np.arange(subset_size) * transmitter_count // subset_size
    indices = (offsets + rng.integers(transmitter_count)) % transmitter_count
    if rng.random() >= _EVEN_SPACING_PROBABILITY:
        indices = rng.permutation(transmitter_count)[:subset_size]
    return np.isin(np.arange(transmitter_count), indices)


def _sample_receiver_mask(setup: Setup, rng: np.random.Generator) -> BoolArray:
    """Return (R,) or (T, R), False for random receivers, for an arc, or for those near each transmitter."""
    receiver_count = setup.receivers.count
    dropout_fraction = rng.uniform(*_RECEIVER_DROPOUT_FRACTION_RANGE)
    # Each score lies in [0, 1], and the receivers with the lowest are dropped.
    random_scores = rng.random(receiver_count)
    arc_scores = (np.arange(receiver_count) / receiver_count + rng.random()) % 1
    angle_scores = setup.compute_pair_angles() / 180
    patterns: list[FloatArray] = [random_scores, random_scores, arc_scores, angle_scores]
    return patterns[int(rng.integers(len(patterns)))] >= dropout_fraction
