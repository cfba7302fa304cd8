"""The color map, label and limits of each quantity's color scale."""

import re
from collections.abc import Iterable

from invscat.problem.array_types import FloatArray
from invscat.problem.background import compute_loss_per_conductivity

type Limits = tuple[float, float]

_LABELS = {
    "permittivity": "relative permittivity",
    "conductivity": "conductivity (S/m)",
    "uncertainty": "standard deviation",
    "permittivity_change": "relative permittivity",
    "conductivity_change": "S/m",
}
_COLOR_MAPS = {
    "permittivity": "viridis",
    "conductivity": "magma",
    "indicator": "cividis",
    "uncertainty": "inferno",
}
# A color scale spans at least this fraction of the values' magnitude. That is 1000 times the round-off
# of single precision, which then stays within one of a color map's 256 levels.
_MIN_RELATIVE_SPAN = 1e-4
# The magnitude for images that are near zero. Vacuum has a permittivity of 1, and ωε₀ is 0.01 S/m at 180 MHz.
_MIN_MAGNITUDES = {"conductivity": 0.01, "conductivity_change": 0.01}
# The conductivity's scale, as the loss σ / ωε₀, spans at least this fraction of the permittivity's scale.
# Empirical: on a narrower one, the residual loss of a lossless object looks like an object.
_MIN_LOSS_SPAN_RATIO = 0.5


def get_quantity(image_name: str) -> str:
    """Return an image's name without its component: "permittivity" for "permittivity_x"."""
    return re.sub("_[xyz]$", "", image_name)


def get_color_label(quantity: str) -> str:
    return _LABELS.get(quantity, quantity)


def get_color_map(quantity: str) -> str:
    """Return a sequential color map, or a diverging one for a change."""
    return _COLOR_MAPS.get(quantity, "RdBu_r")


def widen_limits(quantity: str, low: float, high: float, magnitude: float = 0.0) -> Limits:
    """Return color limits that include `low` and `high`, and on which round-off is invisible."""
    min_span = _MIN_RELATIVE_SPAN * max(abs(low), abs(high), magnitude, _MIN_MAGNITUDES.get(quantity, 1.0))
    return low, max(high, low + min_span)


def compute_color_limits(
    images: Iterable[tuple[str, FloatArray]], frequency: float | None
) -> dict[str, Limits]:
    """Return the limits of each quantity, which all of its images share.

    Args:
        images: pairs of an image's name and its values.
        frequency: in hertz, at which the conductivity's scale is matched to the permittivity's, if known.
    """
    limits: dict[str, Limits] = {}
    for name, values in images:
        quantity = get_quantity(name)
        low, high = limits.get(quantity, (float("inf"), -float("inf")))
        limits[quantity] = (min(low, float(values.min())), max(high, float(values.max())))
    for quantity, (low, high) in limits.items():
        # A change has the round-off of the two images whose difference it is.
        _, magnitude = limits.get(quantity.removesuffix("_change"), (0.0, 0.0))
        limits[quantity] = widen_limits(quantity, low, high, magnitude)
        if quantity.endswith("_change"):
            # Zero is at the center of a diverging color map.
            max_change = max(map(abs, limits[quantity]))
            limits[quantity] = (-max_change, max_change)
    if "indicator" in limits:
        # The scale is absolute, so that an indicator of no detected object stays dark.
        limits["indicator"] = (0.0, max(limits["indicator"][1], 1.0))
    if frequency is not None:
        limits |= _widen_conductivity_limits(limits, frequency)
    return limits


def _widen_conductivity_limits(limits: dict[str, Limits], frequency: float) -> dict[str, Limits]:
    widened_limits = {}
    for suffix in ("", "_change"):
        quantity = f"conductivity{suffix}"
        if quantity not in limits or f"permittivity{suffix}" not in limits:
            continue
        min_permittivity, max_permittivity = limits[f"permittivity{suffix}"]
        min_loss_span = _MIN_LOSS_SPAN_RATIO * (max_permittivity - min_permittivity)
        min_span = min_loss_span / compute_loss_per_conductivity(frequency)
        low, high = limits[quantity]
        if suffix == "_change":
            widened_limits[quantity] = (min(low, -min_span / 2), max(high, min_span / 2))
        else:
            widened_limits[quantity] = (low, max(high, low + min_span))
    return widened_limits
