"""The named sets of test scenes, and the noisy measurements that are made of them."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from invscat.benchmarking.scoring import GroundTruth
from invscat.errors import InputError
from invscat.learning.datasets.config import DatasetConfig
from invscat.learning.datasets.generation import generate_dataset
from invscat.learning.datasets.scene_generators import SceneGenerator, create_scene_generator
from invscat.learning.datasets.storage import DataSet
from invscat.linalg.backend import Backend
from invscat.parallel import WorkerPool
from invscat.physics.resampling import resample_image
from invscat.physics.simulation import add_noise, simulate_material
from invscat.problem.array_types import ComplexArray, FloatArray, IntArray
from invscat.problem.material import Material
from invscat.problem.measurement import Measurement
from invscat.problem.phantoms import create_austria_profile, rasterize_balls
from invscat.problem.presets import load_preset
from invscat.problem.setup import Setup
from invscat.progress import Progress

# Test fields are solved on finer grids than the images (64 and 25 cells), which avoids the inverse crime.
SOLVER_CELLS_2D = 224
SOLVER_CELLS_3D = 50
# The Austria profile is one scene, so it is repeated under this many draws of the noise by default.
_AUSTRIA_DRAW_COUNT = 10
# The samples along a cell's side for cell averages. Random scenes take fewer, because their samples are
# antialiased and there are many scenes.
_AUSTRIA_AVERAGING_SAMPLES = 8
_RANDOM_AVERAGING_SAMPLES = 4


class _RandomProtocol(NamedTuple):
    """The test split of a family of scenes in a preset setup."""

    family_name: str
    preset_name: str
    solver_cells: int

    @property
    def config(self) -> DatasetConfig:
        return DatasetConfig(scenes=self.family_name, split="test", cells=self.solver_cells)


_RANDOM_PROTOCOLS = {
    "digits": _RandomProtocol("digits", "ring16", SOLVER_CELLS_2D),
    "cylinders": _RandomProtocol("cylinders", "ring16", SOLVER_CELLS_2D),
    "rods": _RandomProtocol("rods", "ring16", SOLVER_CELLS_2D),
    "general": _RandomProtocol("general", "ring16", SOLVER_CELLS_2D),
    "digits-3d": _RandomProtocol("digits", "sphere1", SOLVER_CELLS_3D),
}
_AUSTRIA_PERMITTIVITIES = {"austria-1.5": 1.5, "austria-2": 2.0}


@dataclass(frozen=True, eq=False, kw_only=True)
class BenchmarkScenes:
    """Test scenes with their noise-free fields.

    Attributes:
        protocol: the name of the protocol that they follow, if any.
        true_images: (B, *cells), the permittivity along the first of the setup's field components.
        fields: (B, F, T, R), the scattered fields.
        averaged_images: the cell averages, if the true images hold the values at the cell centers.
    """

    name: str
    setup: Setup
    true_images: FloatArray
    fields: ComplexArray
    protocol: str | None = None
    averaged_images: FloatArray | None = None
    anisotropy: str | None = None

    @property
    def ground_truth(self) -> GroundTruth:
        background = self.setup.get_media()[0].permittivity
        return GroundTruth(self.name, self.true_images, self.averaged_images, background)

    def create_measurement(self, transmitter_count: int, noise: float, seed: int) -> Measurement:
        """Add noise to the fields of all transmitters, and then keep `transmitter_count`, evenly spaced."""
        available_count = self.setup.transmitters.count
        if not 1 <= transmitter_count <= available_count:
            raise InputError(
                f"`transmitters={transmitter_count}` is out of range: {self.name} has {available_count} "
                f"transmitters. Give 1 to {available_count}."
            )
        indices = select_spaced_indices(transmitter_count, available_count)
        noisy_fields = add_noise(self.fields, noise, np.random.default_rng(seed))
        return Measurement(noisy_fields[:, :, indices], self.setup.with_transmitters(indices))


def select_spaced_indices(count: int, available_count: int) -> IntArray:
    """Return `count` evenly spaced indices below `available_count`, from 0."""
    return np.arange(count) * available_count // count


def load_test_scenes(
    source: str | Path, count: int | None, mnist: str | Path | None, workers: WorkerPool, progress: Progress
) -> BenchmarkScenes:
    """Return the first `count` scenes of a protocol, which are simulated, or of a data set's file."""
    name = str(source).lower()
    backend = Backend.from_names(device=workers.device)
    if name in _AUSTRIA_PERMITTIVITIES:
        return _simulate_austria(name, count or _AUSTRIA_DRAW_COUNT, backend)
    if name not in _RANDOM_PROTOCOLS:
        if not Path(source).is_file():
            protocol_names = ", ".join([*_RANDOM_PROTOCOLS, *_AUSTRIA_PERMITTIVITIES])
            raise InputError(f"{source}: no such protocol or data set. The protocols are {protocol_names}.")
        return read_dataset_scenes(Path(source), count)
    protocol = _RANDOM_PROTOCOLS[name]
    generator = create_scene_generator(protocol.config, load_preset(protocol.preset_name), mnist)
    if count is not None and count < (generator.config.count or 0):
        generator = replace(generator, config=generator.config.model_copy(update={"count": count}))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        path = Path(directory, f"{name}.h5")
        generate_dataset(generator, path, backend, workers, progress).close()
        return read_dataset_scenes(path)


def read_dataset_scenes(path: Path, count: int | None = None) -> BenchmarkScenes:
    """Copy the first `count` scenes of a data set into memory. They take their protocol's or file's name."""
    dataset = DataSet.open(path)
    setup = dataset.setup
    true_images = np.array(dataset.get_material(slice(count)).get_permittivity(setup.components[0]))
    averaged_images = None
    if dataset.config.family.is_point_sampled:
        averaged_images = _render_averaged_images(SceneGenerator(dataset.config, setup), len(true_images))
    protocol = _find_protocol_name(dataset)
    return BenchmarkScenes(
        name=protocol or path.stem,
        setup=setup,
        true_images=true_images,
        fields=np.array(dataset.arrays["scattered"][:count]),
        protocol=protocol,
        averaged_images=averaged_images,
        anisotropy=dataset.config.anisotropy,
    )


def _render_averaged_images(generator: SceneGenerator, count: int) -> FloatArray:
    image_grid = generator.setup.get_image_grid()
    fine_grid = image_grid.subdivide_cells(_RANDOM_AVERAGING_SAMPLES)
    images = []
    for index in range(count):
        material = generator.sample_scene(index)(fine_grid, False)
        fine_image = torch.from_numpy(material.get_permittivity(generator.setup.components[0]))
        images.append(resample_image(fine_image, fine_grid, image_grid).numpy())
    return np.array(images)


def _find_protocol_name(dataset: DataSet) -> str | None:
    """Return the protocol whose first scenes the data set holds, if there is one."""
    for name, protocol in _RANDOM_PROTOCOLS.items():
        setup = load_preset(protocol.preset_name)
        permittivity = protocol.config.family.compute_permittivity_range(setup)
        expected = protocol.config.model_copy(
            update={"count": dataset.config.count, "permittivity": permittivity}
        )
        if dataset.config == expected and dataset.setup == setup:
            return name
    return None


def _simulate_austria(name: str, draw_count: int, backend: Backend) -> BenchmarkScenes:
    setup = load_preset("ring16")
    balls = create_austria_profile(_AUSTRIA_PERMITTIVITIES[name])
    material = Material.parse(rasterize_balls(setup.domain.create_tiling_grid(SOLVER_CELLS_2D), balls))
    fields = simulate_material(material, setup, backend).scattered
    true_image = rasterize_balls(setup.get_image_grid(), balls, samples=1)
    averaged_image = rasterize_balls(setup.get_image_grid(), balls, samples=_AUSTRIA_AVERAGING_SAMPLES)
    return BenchmarkScenes(
        name=name,
        setup=setup,
        true_images=np.stack([true_image] * draw_count),
        fields=np.stack([fields] * draw_count),
        protocol=name,
        averaged_images=np.stack([averaged_image] * draw_count),
    )
