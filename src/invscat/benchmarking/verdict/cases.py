"""The cases of the verdict's protocol: families of scenes, errors of the rig, and users' mistakes."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from invscat.benchmarking.verdict.bodies import Body
from invscat.benchmarking.verdict.reference_solver import compute_reference_fields
from invscat.benchmarking.verdict.scenes import SceneSampler
from invscat.problem.array_types import ComplexArray
from invscat.problem.findings import FindingCode
from invscat.problem.measurement import Measurement

type _Rng = np.random.Generator

_NOISE_LEVELS = (0.01, 0.02, 0.02, 0.05, 0.05, 0.1)


class VerdictCase(NamedTuple):
    """A measurement with its true bodies."""

    family: str
    measurement: Measurement
    bodies: tuple[Body, ...]


def _sample_dielectrics(rng: _Rng, mode: str = "tm") -> SceneSampler:
    body_count = int(rng.choice([1, 1, 2, 3]))
    scene = SceneSampler.from_random_rig(rng, mode=mode, size=(1.2, 2.0) if body_count == 1 else (1.8, 2.3))
    scene.add_body((0.5, 1.2) if body_count == 1 else (0.5, 0.75), (1.3, 3))
    for _ in range(body_count - 1):
        scene.add_body((0.3, 0.65), (1.3, 3))
    return scene


def _sample_strong_scatterer(rng: _Rng) -> SceneSampler:
    scene = SceneSampler.from_random_rig(rng, mode=str(rng.choice(["tm", "tm", "te"])), size=(1.0, 1.8))
    scene.add_body((0.5, 1.1), (3, 8))
    return scene


def _sample_opaque_body(rng: _Rng, disc_probability: float = 1.0) -> SceneSampler:
    scene = SceneSampler.from_random_rig(
        rng, liquids=("oil", "tank"), size=(1.1, 1.8), wideband_probability=0
    )
    scene.add_body((0.55, 1.2), (2, 3), disc_probability=disc_probability)
    scene.set_material((30, 75), (1, 4.5))
    return scene


def _sample_hidden_core(rng: _Rng) -> SceneSampler:
    scene = _sample_opaque_body(rng, disc_probability=0.6)
    scene.add_core((0.4, 0.75), (2, 6))
    return scene


def _sample_nested_bodies(rng: _Rng) -> SceneSampler:
    scene = SceneSampler.from_random_rig(rng, size=(1.6, 2.4))
    scene.add_body((0.9, 1.6), (1.3, 2.5))
    for _ in range(rng.integers(1, 3)):
        scene.add_core((0.45, 0.75), (1.3, 2.2))
    return scene


def _sample_small_bodies(rng: _Rng) -> SceneSampler:
    scene = SceneSampler.from_random_rig(rng, mode=str(rng.choice(["tm", "tm", "te"])), size=(1.0, 1.6))
    for _ in range(rng.integers(1, 3)):
        scene.add_body((0.1, 0.4), (1.5, 8))
    return scene


def _sample_partial_view(rng: _Rng) -> SceneSampler:
    scene = _sample_dielectrics(rng)
    radius = float(np.linalg.norm(scene.setup.get_antenna_positions()[0]))
    count = int(rng.integers(4, 9))
    transmitters = {"ring": {"count": count, "radius": radius}}
    arc = {"ring": {"count": 12, "radius": radius, "step": rng.uniform(120, 270) / 11}}
    few_transmitters = {"ring": {"count": count - 3, "radius": radius}}
    full_ring = {"ring": {"count": 32, "radius": radius}}
    layouts = [(transmitters, transmitters), (arc, arc), (few_transmitters, full_ring)]
    layout = layouts[rng.integers(len(layouts))]
    scene.setup = scene.setup.replace(transmitters=layout[0], receivers=layout[1])
    return scene


def _sample_spheres(rng: _Rng) -> SceneSampler:
    scene = SceneSampler.from_random_rig(rng, mode="3d", size=(0.9, 1.2), wideband_probability=0)
    scene.add_body((0.5, 0.75), (1.3, 3))
    if rng.random() < 0.4:
        scene.add_core((0.4, 0.6), (1.3, 2))
    return scene


def _simulate_exactly(scene: SceneSampler) -> ComplexArray:
    return compute_reference_fields(scene.setup, scene.bodies)


def _simulate_displaced_antennas(scene: SceneSampler) -> ComplexArray:
    """Return the fields of antennas that are off by 0.2 to 0.5% of a wavelength along each axis."""
    setup = scene.setup
    deviation = scene.rng.uniform(0.002, 0.005) * setup.shortest_wavelength
    groups = {
        antennas: {"positions": scene.rng.normal(antennas.get_positions(setup.ndim), deviation)}
        for antennas in (setup.transmitters, setup.receivers)
    }
    true_setup = setup.replace(transmitters=groups[setup.transmitters], receivers=groups[setup.receivers])
    return compute_reference_fields(true_setup, scene.bodies)


def _simulate_other_background(scene: SceneSampler, error: tuple[float, float]) -> ComplexArray:
    background = scene.setup.get_media()[0]
    factor = 1 + scene.rng.uniform(*error)
    is_lower = background.permittivity > factor and scene.rng.random() < 0.5
    permittivity = background.permittivity * (1 / factor if is_lower else factor)
    true_background = {"permittivity": permittivity, "conductivity": background.conductivity}
    return compute_reference_fields(scene.setup.replace(background=true_background), scene.bodies)


def _simulate_wrong_gain(scene: SceneSampler) -> ComplexArray:
    magnitude = scene.rng.uniform(1.5, 4) ** scene.rng.choice([-1, 1])
    phase = scene.rng.choice([0, scene.rng.uniform(-math.pi, math.pi)])
    return magnitude * np.exp(1j * phase) * _simulate_exactly(scene)


def _simulate_body_outside_domain(scene: SceneSampler) -> ComplexArray:
    """Move the first body across the domain's edge, and remove the others."""
    side = scene.setup.domain.size[0]
    center = np.roll([scene.rng.uniform(0.45, 0.6), scene.rng.uniform(-0.2, 0.2)], scene.rng.integers(2))
    body = scene.bodies[0]
    scene.bodies = [replace(body, center=tuple(side * center), radius=min(body.radius, 0.2 * side))]
    return _simulate_exactly(scene)


def _simulate_swapped_ports(scene: SceneSampler) -> ComplexArray:
    fields = _simulate_exactly(scene)
    order = np.arange(fields.shape[2])
    ports = scene.rng.choice(order, 2, replace=False)
    order[ports] = ports[::-1]
    is_monostatic = fields.shape[1] == fields.shape[2]
    return (fields[:, order] if is_monostatic else fields)[..., order]


class Family(NamedTuple):
    """A kind of case.

    Attributes:
        weight: how many cases of each cycle it has.
        cause: the code of the finding that names its fault, if it has one.
    """

    weight: int
    sample_scene: Callable[[_Rng], SceneSampler] = _sample_dielectrics
    simulate: Callable[[SceneSampler], ComplexArray] = _simulate_exactly
    cause: FindingCode | None = None

    @property
    def is_sound(self) -> bool:
        """Whether its setup describes its data."""
        return self.simulate is _simulate_exactly


FAMILIES = {
    "dielectrics": Family(7),
    "dielectrics in TE": Family(3, lambda rng: _sample_dielectrics(rng, "te")),
    "spheres": Family(1, _sample_spheres),
    "nested": Family(4, _sample_nested_bodies),
    "small": Family(2, _sample_small_bodies),
    "strong": Family(3, _sample_strong_scatterer),
    "opaque cylinders": Family(3, _sample_opaque_body),
    "opaque shapes": Family(2, lambda rng: _sample_opaque_body(rng, disc_probability=0)),
    "hidden cores": Family(2, _sample_hidden_core),
    "arcs and few antennas": Family(4, _sample_partial_view),
    "antennas displaced": Family(1, simulate=_simulate_displaced_antennas),
    "background off by 1 to 4%": Family(
        2, simulate=lambda scene: _simulate_other_background(scene, (0.01, 0.04)), cause="background-mismatch"
    ),
    "wrong background": Family(
        1, simulate=lambda scene: _simulate_other_background(scene, (0.15, 0.4)), cause="background-mismatch"
    ),
    "wrong gain": Family(2, simulate=_simulate_wrong_gain, cause="gain-mismatch"),
    "conjugated": Family(1, simulate=lambda scene: _simulate_exactly(scene).conj(), cause="time-convention"),
    "outside the domain": Family(1, simulate=_simulate_body_outside_domain, cause="outside-domain"),
    "swapped ports": Family(1, simulate=_simulate_swapped_ports, cause="swapped-ports"),
}
_CYCLE = [name for name, family in FAMILIES.items() for _ in range(family.weight)]
CASE_COUNT = 8 * len(_CYCLE)


def get_family_name(index: int) -> str:
    return _CYCLE[index % len(_CYCLE)]


def create_case(seed: int, index: int) -> VerdictCase:
    """Return a case, which depends on nothing but `seed` and `index`."""
    rng = np.random.default_rng([seed, index])
    name = get_family_name(index)
    family = FAMILIES[name]
    scene = family.sample_scene(rng)
    fields = family.simulate(scene)
    rms_fields = np.sqrt(np.mean(abs(fields) ** 2, axis=(1, 2), keepdims=True))
    noise = rng.standard_normal((*fields.shape, 2)) @ [1, 1j] / math.sqrt(2)
    measurement = Measurement(fields + rng.choice(_NOISE_LEVELS) * rms_fields * noise, scene.setup)
    return VerdictCase(name, measurement, tuple(scene.bodies))
