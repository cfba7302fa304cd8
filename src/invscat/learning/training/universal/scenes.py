"""The distribution of scenes: general shapes, laboratory rods, curved bands and layered bodies.

Lengths are in the units of `random_shapes`. The constants define the distribution, and are design choices.
"""

import math
from functools import partial

import numpy as np
import scipy.ndimage
import torch
from torch import Tensor

from invscat.inversion.parameterization import MaterialParameterization
from invscat.learning.datasets.config import DatasetConfig
from invscat.learning.datasets.random_shapes import Part, sample_general_scene, sample_rods
from invscat.learning.datasets.scene_builder import SceneBuilder
from invscat.learning.datasets.signed_distances import Coordinates, SignedDistance, create_ball
from invscat.learning.training.universal.rigs import sample_log_uniform
from invscat.problem.array_types import FloatArray
from invscat.problem.background import compute_loss_per_conductivity
from invscat.problem.domain import Domain
from invscat.problem.setup import Setup

# Shapes are scaled to lie within this distance of the center.
_MAX_EXTENT = 0.93

_MAX_BAND_COUNT = 3
_BAND_POINT_COUNT = 16
_BAND_LENGTH = (0.8, 3.6)
_BAND_CURVATURE_STD = 3.0
_BAND_CURVATURE_NODE_COUNT = 4
_BAND_HALF_WIDTH = (0.05, 0.22)
_BLURRED_BAND_PROBABILITY = 0.7
_BAND_BLUR_RATIO = (0.3, 1.2)
_BAND_OFFSET = (-0.4, 0.4)

_BODY_RADIUS = (0.35, 0.75)
_BODY_RIPPLE = 0.3  # Divided by the angular order.
_BODY_ORDERS = np.arange(2, 6)
_MAX_LAYER_COUNT = 3
_LAYER_THICKNESS = (0.04, 0.2)
_MAX_INCLUSION_COUNT = 3
_INCLUSION_RADIUS = (0.06, 0.22)

# The highest contrast in air, log-uniform: of common plastics, and of strong scatterers.
_PEAK_CONTRAST = (0.7, 3.0)
_STRONG_PROBABILITY = 0.12
_STRONG_PEAK_CONTRAST = (3.0, 9.0)
# The permittivity in a liquid, over the liquid's.
_LOWEST_LIQUID_RATIO = (0.0, 0.9)
_HIGHEST_LIQUID_RATIO = (1.0, 2.8)
_LOSSY_PROBABILITY = 0.25  # In air.
_MAX_LOSS_CONTRAST = (0.05, 2.0)  # Log-uniform. Above 1, a large object is opaque.
_TEXTURE_PROBABILITY = 0.12
_TEXTURE_STD = (0.08, 0.3)
_TEXTURE_NODE_COUNTS = (5, 13)
# In radians at the lowest frequency. A scene with a longer delay is scaled down: no local method solves it.
_MAX_PHASE_DELAY = (6.0, 11.0)


def sample_bands(rng: np.random.Generator, domain: Domain) -> list[Part]:
    """Return curved bands of one material, with sharp or blurred edges."""
    level = math.sqrt(rng.random())
    half_width = rng.uniform(*_BAND_HALF_WIDTH)
    blur_width = half_width * rng.uniform(*_BAND_BLUR_RATIO) * (rng.random() < _BLURRED_BAND_PROBABILITY)
    curves = [_sample_curve(rng) for _ in range(rng.integers(1, _MAX_BAND_COUNT + 1))]
    scale = min((_MAX_EXTENT - half_width) / np.abs(curves).max(), 1)
    segments = scale * np.concatenate([np.stack([curve[:-1], curve[1:]], axis=1) for curve in curves])
    return [Part(partial(_compute_band_distance, segments, half_width), level, blur_width)]


def sample_layered_body(rng: np.random.Generator, domain: Domain) -> list[Part]:
    """Return a rounded body of nested layers with inclusions, like the section of a limb."""
    radius = rng.uniform(*_BODY_RADIUS)
    center = (_MAX_EXTENT - radius) / 2 * rng.uniform(-1, 1, 2)
    ripples = rng.uniform(0, _BODY_RIPPLE / _BODY_ORDERS) * np.exp(
        2j * math.pi * rng.random(len(_BODY_ORDERS))
    )
    depths = np.cumsum([0, *rng.uniform(*_LAYER_THICKNESS, rng.integers(_MAX_LAYER_COUNT))])
    shapes: list[SignedDistance] = [
        partial(_compute_body_distance, center, radius, ripples, depth) for depth in depths.tolist()
    ]
    for _ in range(rng.integers(_MAX_INCLUSION_COUNT + 1)):
        offset = (radius - depths[-1]) / 2 * rng.uniform(-1, 1, 2)
        shapes.append(create_ball(center + offset, rng.uniform(*_INCLUSION_RADIUS)))
    return [Part(shape, rng.random()) for shape in shapes]


_SAMPLER_PROBABILITIES = {
    sample_general_scene: 0.58,
    sample_bands: 0.2,
    sample_layered_body: 0.12,
    sample_rods: 0.1,
}


def sample_scene(
    rng: np.random.Generator, setup: Setup, parameterization: MaterialParameterization
) -> Tensor:
    """Return the parameters (2, y, x) of a random scene, averaged over the cells of `parameterization`."""
    samplers = list(_SAMPLER_PROBABILITIES)
    sample_parts = samplers[rng.choice(len(samplers), p=list(_SAMPLER_PROBABILITIES.values()))]
    builder = SceneBuilder(_sample_material_ranges(rng, setup), setup)
    render_scene = builder.create_shape_scene(sample_parts(rng, setup.domain), rng)
    parameters = parameterization.encode_material(render_scene(parameterization.grid, False))
    if rng.random() < _TEXTURE_PROBABILITY:
        nodes = rng.normal(1, rng.uniform(*_TEXTURE_STD), 2 * [rng.integers(*_TEXTURE_NODE_COUNTS)])
        texture = scipy.ndimage.zoom(nodes, np.divide(parameterization.grid.shape, nodes.shape))
        parameters = parameters * torch.from_numpy(texture).to(parameters)
    parameters = parameterization.clamp_parameters(parameters)
    phase_per_cell = setup.get_media()[0].wavenumber.real * parameterization.grid.spacing
    delays = phase_per_cell * ((1 + parameters[0]).clamp_min(0).sqrt() - 1).abs()
    longest_delay = max(float(delays.sum(dim=axis).max()) for axis in (0, 1))
    max_delay = rng.uniform(*_MAX_PHASE_DELAY)
    return parameters * (max_delay / max(longest_delay, max_delay))


def _sample_material_ranges(rng: np.random.Generator, setup: Setup) -> DatasetConfig:
    media = setup.get_media()
    medium = media[len(media) // 2]
    is_liquid = medium.permittivity > 1
    if is_liquid:
        lowest = max(medium.permittivity * rng.uniform(*_LOWEST_LIQUID_RATIO), 1)
        permittivity = (lowest, medium.permittivity * rng.uniform(*_HIGHEST_LIQUID_RATIO))
    else:
        contrast_range = _STRONG_PEAK_CONTRAST if rng.random() < _STRONG_PROBABILITY else _PEAK_CONTRAST
        permittivity = (1.0, 1 + sample_log_uniform(rng, *contrast_range))
    conductivity = None
    if is_liquid or rng.random() < _LOSSY_PROBABILITY:
        unit = medium.permittivity / compute_loss_per_conductivity(medium.frequency)
        conductivity = (0.0, medium.conductivity + unit * sample_log_uniform(rng, *_MAX_LOSS_CONTRAST))
    return DatasetConfig(scenes="general", permittivity=permittivity, conductivity=conductivity)


def _sample_curve(rng: np.random.Generator) -> FloatArray:
    """Return the points (count, 2) of a curve whose curvature varies smoothly."""
    step_length = rng.uniform(*_BAND_LENGTH) / _BAND_POINT_COUNT
    nodes = rng.normal(0, _BAND_CURVATURE_STD, _BAND_CURVATURE_NODE_COUNT)
    curvatures = np.interp(np.linspace(0, len(nodes) - 1, _BAND_POINT_COUNT), range(len(nodes)), nodes)
    headings = rng.uniform(0, 2 * math.pi) + step_length * curvatures.cumsum()
    points = step_length * np.c_[np.cos(headings), np.sin(headings)].cumsum(axis=0)
    return points - points.mean(axis=0) + rng.uniform(*_BAND_OFFSET, 2)


def _compute_band_distance(segments: FloatArray, half_width: float, points: Coordinates) -> FloatArray:
    """Return the distance from the nearest of `segments` (count, end, 2), minus `half_width`."""
    x, y = points
    squared_distances = []
    for (start_x, start_y), (end_x, end_y) in segments.tolist():
        length_x = end_x - start_x
        length_y = end_y - start_y
        projection = (x - start_x) * length_x + (y - start_y) * length_y
        fraction = (projection / (length_x**2 + length_y**2)).clip(0, 1)
        squared_distances.append(
            (x - start_x - fraction * length_x) ** 2 + (y - start_y - fraction * length_y) ** 2
        )
    return np.sqrt(np.min(squared_distances, axis=0)) - half_width


def _compute_body_distance(
    center: FloatArray, radius: float, ripples: FloatArray, depth: float, points: Coordinates
) -> FloatArray:
    """Return the radial distance from the outline r(θ) = radius (1 + Re Σ ripple_n exp(inθ)) - depth."""
    x, y = points
    offsets = x - center[0] + 1j * (y - center[1])
    phasors = np.exp(1j * np.angle(offsets))
    relative_radius = 1 + sum(
        (ripple * phasors**order).real for ripple, order in zip(ripples, _BODY_ORDERS, strict=True)
    )
    return np.abs(offsets) - radius * relative_radius + depth
