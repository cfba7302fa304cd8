"""Random rigs and bodies. The ranges define the protocol; lengths are in shortest background wavelengths."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from invscat.benchmarking.verdict.bodies import Body
from invscat.problem.background import compute_loss_per_conductivity
from invscat.problem.setup import Setup

type Range = tuple[float, float]

# For each count of lobes, the largest amplitude that the reference solver resolves.
_MAX_AMPLITUDES = {2: 0.3, 3: 0.17, 4: 0.1}
# Between bodies and from the domain's edge, as a fraction of the domain's side.
_MIN_GAP = 0.04
_PLACEMENT_ATTEMPT_COUNT = 100
# By dimension: the fewest that `gauss-newton` takes as they are.
_CELL_COUNT = {2: 48, 3: 18}
# From air to water.
_PERMITTIVITY_RANGE = (1.0, 80.0)


@dataclass
class SceneSampler:
    """Holds a setup, and adds random bodies to it."""

    rng: np.random.Generator
    setup: Setup
    bodies: list[Body]

    @classmethod
    def from_random_rig(
        cls,
        rng: np.random.Generator,
        *,
        mode: str = "tm",
        liquids: tuple[str, ...] = ("air", "air", "oil", "tank", "tank"),
        size: Range = (1.2, 2.2),
        wideband_probability: float = 0.35,
    ) -> Self:
        """Return an empty scene in a full ring or sphere of antennas, with a domain of `size` wavelengths."""
        frequency = rng.uniform(0.8e9, 2.4e9)
        liquid = rng.choice(liquids)
        permittivity, loss_tangent = {
            "air": (1.0, 0.0),
            "oil": (rng.uniform(2.5, 5), rng.uniform(0.02, 0.15)),
            "tank": (rng.uniform(10, 40), rng.uniform(0.05, 0.3)),
        }[liquid]
        conductivity = loss_tangent * permittivity / compute_loss_per_conductivity(frequency)
        side = rng.uniform(*size) * 3e8 / frequency / math.sqrt(permittivity)
        radius = rng.uniform(0.95, 1.5) * side
        ndim = 3 if mode == "3d" else 2
        count = int(rng.choice([12, 16, 24]))
        transmitters: dict[str, Any] = {"ring": {"count": count, "radius": radius}}
        receivers = transmitters if rng.random() < 0.6 else {"ring": {"count": 32, "radius": radius}}
        if ndim == 3:
            shell = Body(center=(0, 0, 0), radius=1.2 * radius, permittivity=1, conductivity=0)
            transmitters = {"positions": shell.sample_surface(24)[0]}
            receivers = transmitters
        ratios = (0.5, 0.75, 1) if rng.random() < wideband_probability else (1,)
        config = {
            "mode": mode,
            "frequencies": [ratio * frequency for ratio in ratios],
            "background": {"permittivity": permittivity, "conductivity": conductivity},
            "domain": {"size": [side] * ndim, "cells": [_CELL_COUNT[ndim]] * ndim},
            "transmitters": transmitters,
            "receivers": receivers,
        }
        return cls(rng, Setup.parse(config), [])

    def add_body(self, diameter: Range, ratio: Range, *, disc_probability: float = 0.45) -> None:
        """Add a body with `ratio` times the background's permittivity or its inverse, if there is room."""
        side = self.setup.domain.size[0]
        body = self._sample_shape(disc_probability)
        radius = min(self.rng.uniform(*diameter) * self.setup.shortest_wavelength / 2, 0.33 * side)
        body = self._sample_material(replace(body, radius=radius), ratio, None)
        max_offset = (0.5 - _MIN_GAP) * side - body.outer_radius
        for _ in range(_PLACEMENT_ATTEMPT_COUNT):
            center = tuple(self.rng.uniform(-max_offset, max_offset, self.setup.ndim).tolist())
            gaps = (
                math.dist(center, other.center) - body.outer_radius - other.outer_radius
                for other in self.bodies
            )
            if min(gaps, default=math.inf) > 2 * _MIN_GAP * side:
                self.bodies.append(replace(body, center=center))
                return

    def add_core(self, fraction: Range, ratio: Range) -> None:
        """Add a body inside the last one, with `fraction` of its smallest radius."""
        host = self.bodies[-1]
        inner_radius = host.radius * (1 - host.amplitude)
        radius = self.rng.uniform(*fraction) * inner_radius
        direction = self.rng.standard_normal(self.setup.ndim)
        offset = self.rng.uniform(0, 0.5) * (inner_radius - radius) * direction / np.linalg.norm(direction)
        center = tuple((host.center + offset).tolist())
        core = replace(host, center=center, radius=radius, amplitude=0.0, parent=len(self.bodies) - 1)
        self.bodies.append(self._sample_material(core, ratio, host))

    def set_material(self, permittivity: Range, conductivity: Range) -> None:
        """Give the last body a permittivity and a conductivity in S/m from these ranges."""
        self.bodies[-1] = replace(
            self.bodies[-1],
            permittivity=self.rng.uniform(*permittivity),
            conductivity=self.rng.uniform(*conductivity),
        )

    def _sample_shape(self, disc_probability: float) -> Body:
        lobe_count = int(self.rng.choice(list(_MAX_AMPLITUDES)))
        is_round = self.setup.ndim == 3 or self.rng.random() < disc_probability
        return Body(
            center=(),
            radius=0.0,
            permittivity=1.0,
            conductivity=0.0,
            lobe_count=lobe_count,
            amplitude=0.0 if is_round else self.rng.uniform(0.4, 1) * _MAX_AMPLITUDES[lobe_count],
            angle=self.rng.uniform(0, math.tau),
        )

    def _sample_material(self, body: Body, ratio: Range, host: Body | None) -> Body:
        medium = self.setup.get_media()[-1]
        surrounding = (host or medium).permittivity
        factor = math.exp(self.rng.uniform(*np.log(ratio)))
        lowest, highest = _PERMITTIVITY_RANGE
        is_lower = surrounding / factor >= lowest and (
            self.rng.random() < 0.5 or surrounding * factor > highest
        )
        permittivity = surrounding / factor if is_lower else min(surrounding * factor, highest)
        loss_tangent = self.rng.choice([0, self.rng.uniform(0, 0.4)])
        conductivity = loss_tangent * permittivity / compute_loss_per_conductivity(medium.frequency)
        return replace(body, permittivity=permittivity, conductivity=float(conductivity))
