"""Reproducible sequences of scenes, from a built-in family or from the user's files."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from invscat.errors import InputError, prefix_errors
from invscat.learning.datasets import mnist, voxelization
from invscat.learning.datasets.config import DatasetConfig
from invscat.learning.datasets.picture_readers import WHITE_BYTE, ByteArray
from invscat.learning.datasets.random_shapes import sample_composite_object
from invscat.learning.datasets.scene_builder import Scene, SceneBuilder, resample_material
from invscat.learning.datasets.scene_families import SCENE_FAMILIES, USER_FAMILY
from invscat.learning.datasets.user_scenes import SourceSamples, contains_scene_files, load_user_scenes
from invscat.problem.array_types import BoolArray, FloatArray
from invscat.problem.material import Material
from invscat.problem.setup import Setup

AVERAGED_FAMILY_NAMES = frozenset(
    name for name, family in SCENE_FAMILIES.items() if family.has_averaged_shapes
)
"""The names of the families whose true images are cell averages of analytic shapes."""

# Training validates on at most this many leading scenes, so no later scene augments their source samples.
MAX_VALIDATION_SCENES = 1000
# The default scene counts. The test count is the GenEISP paper's; the other trades accuracy against time.
_DEFAULT_SCENE_COUNTS = {"train": 20_000, "test": 1200}
# MNIST's test digits that the benchmark protocols use, by the number of dimensions: 1200 and 1000.
_TEST_DIGIT_SLICES = {2: slice(0, 9600, 8), 3: slice(1000)}
# The second word of a generator's seed, which makes the random streams independent.
_STREAM_IDS = {"train": 0, "test": 1, "objects": 2}


@dataclass(frozen=True)
class SceneGenerator:
    """A sequence of scenes, each of which depends on the configuration and its own index alone.

    Attributes:
        config: with `count` and `permittivity` resolved.
        source_samples: the digits, pictures, solids or materials that scenes are made from, if any.
    """

    config: DatasetConfig
    setup: Setup
    source_samples: SourceSamples | None = None

    @property
    def is_symmetric(self) -> bool:
        """Whether the distribution of scenes is invariant under rotations and reflections of the domain."""
        return self.source_samples is None and not self.config.objects

    def render_truth(self, scene: Scene) -> Material:
        """Return the true image of `scene` on the setup's image grid."""
        family = self.config.family
        image_grid = self.setup.get_image_grid()
        fine_grid = image_grid.subdivide_cells(family.truth_subdivisions)
        return resample_material(scene(fine_grid, family.is_point_sampled), fine_grid, image_grid)

    def sample_scene(self, index: int) -> Scene:
        config = self.config
        samples = self.source_samples
        if isinstance(samples, Material):
            return self._builder.create_array_scene(samples[index])
        rng = np.random.default_rng([config.seed, _STREAM_IDS[config.split], index])
        if config.objects:
            object_rng = np.random.default_rng([config.seed, _STREAM_IDS["objects"], index % config.objects])
            parts = sample_composite_object(object_rng, self.setup.domain, shift_rng=rng)
            return self._builder.create_shape_scene(parts, object_rng)
        if samples is None:
            assert config.family.sample_parts is not None
            return self._builder.create_shape_scene(config.family.sample_parts(rng, self.setup.domain), rng)
        if self.setup.ndim == 3:
            return self._builder.create_voxel_scene(self._sample_voxels(samples, index, rng), rng)
        return self._builder.create_picture_scene(self._sample_picture(samples, index, rng), rng)

    @cached_property
    def _builder(self) -> SceneBuilder:
        return SceneBuilder(self.config, self.setup)

    def _sample_voxels(
        self, samples: ByteArray | BoolArray, index: int, rng: np.random.Generator
    ) -> BoolArray:
        shape = self.setup.get_image_grid().shape
        if self.config.family.uses_mnist:
            digit = self._sample_picture(samples, index, rng)
            return voxelization.fit_to_grid(voxelization.extrude_digit(digit), shape)
        if index < len(samples):
            return voxelization.fit_to_grid(samples[index], shape)
        return voxelization.augment_solid(samples[_get_reused_index(index, len(samples))], shape, rng)

    def _sample_picture(
        self, samples: ByteArray | BoolArray, index: int, rng: np.random.Generator
    ) -> FloatArray:
        """Return gray levels from 0 to 1. Past the last sample, digits are augmented and pictures repeat."""
        if index >= len(samples) and self.config.family.uses_mnist:
            return mnist.augment_digit(samples[_get_reused_index(index, len(samples))] / WHITE_BYTE, rng)
        return samples[index % len(samples)] / WHITE_BYTE


def resolve_scene_source(scenes: str | Path) -> str:
    """Return the user's `scenes` argument in a form that names either a family or a path, never both."""
    name = str(scenes)
    if name.lower() not in SCENE_FAMILIES:
        return name
    if isinstance(scenes, Path) and scenes.exists():
        return str(scenes.absolute())
    if contains_scene_files(Path(name)):
        raise InputError(
            f"scenes '{name}' names both a built-in family and a directory of pictures or meshes. "
            f"Give ./{name} for the directory. For the family, run from another working directory."
        )
    return name


def create_scene_generator(
    config: DatasetConfig, setup: Setup, mnist_source: str | Path | None = None
) -> SceneGenerator:
    """Return the generator of `config.scenes`, with its source samples loaded and its defaults resolved.

    Args:
        mnist_source: MNIST's directory or the URL of a mirror.

    Raises:
        InputError: for unreadable scenes, or an option that does not apply to them.
    """
    family = config.family
    samples: SourceSamples | None = None
    updates: dict[str, object] = {"scenes": config.scenes.lower()}
    if family is USER_FAMILY:
        path = Path(config.scenes)
        with prefix_errors(config.scenes):
            if not path.exists():
                raise InputError(
                    f"no such family, file or directory. The families are {', '.join(SCENE_FAMILIES)}."
                )
            samples = load_user_scenes(path, config, setup)
        updates = {"scenes": path.resolve().name, "digest": _compute_digest(samples)}
    elif family.uses_mnist:
        digits = mnist.load_digits(config.split, mnist_source)
        samples = digits[_TEST_DIGIT_SLICES[setup.ndim]] if config.split == "test" else digits
    _validate_options(config, samples)
    updates["count"] = _resolve_scene_count(config, setup, samples)
    if isinstance(samples, Material):
        updates |= _describe_materials(samples)
    else:
        updates["permittivity"] = config.permittivity or family.compute_permittivity_range(setup)
        updates["anisotropy"] = config.anisotropy or family.default_anisotropy
    return SceneGenerator(config.model_copy(update=updates), setup, samples)


def _get_reused_index(index: int, sample_count: int) -> int:
    """Return the index of the source sample to augment, skipping those of the validation scenes."""
    validation_count = min(MAX_VALIDATION_SCENES, sample_count // 2)
    return validation_count + index % (sample_count - validation_count)


def _compute_digest(samples: SourceSamples) -> str:
    arrays = samples.arrays.values() if isinstance(samples, Material) else [samples]
    return hashlib.sha256(b"".join(values.tobytes() for values in arrays)).hexdigest()


def _validate_options(config: DatasetConfig, samples: SourceSamples | None) -> None:
    has_solids = isinstance(samples, np.ndarray) and samples.ndim == 4
    if config.up and not has_solids:
        raise InputError(f'`up="{config.up}"` applies only to meshes, point clouds and voxel sets. Omit it.')
    if config.objects and not config.family.has_movable_objects:
        names = ", ".join(name for name, family in SCENE_FAMILIES.items() if family.has_movable_objects)
        raise InputError(
            f"`objects={config.objects}` does not apply to '{config.scenes}': only the objects of `{names}` "
            "can be repositioned. Omit it."
        )


def _resolve_scene_count(config: DatasetConfig, setup: Setup, samples: SourceSamples | None) -> int:
    if samples is None:
        return config.count or _DEFAULT_SCENE_COUNTS[config.split]
    sample_count = samples.shape[0]
    count = config.count or sample_count
    # Solids are augmented for training, and never for testing.
    if setup.ndim == 3 and config.split == "test":
        return min(count, sample_count)
    return count


def _describe_materials(materials: Material) -> dict[str, object]:
    """Return the anisotropy and the ranges of the user's materials, as fields of `DatasetConfig`."""
    fields: dict[str, object] = {}
    if materials.anisotropy != "none":
        fields["anisotropy"] = materials.anisotropy
    for name in ("permittivity", "conductivity"):
        arrays = [values for key, values in materials.arrays.items() if key.startswith(name)]
        if arrays:
            lowest = min(float(values.min()) for values in arrays)
            highest = max(float(values.max()) for values in arrays)
            fields[name] = (lowest, highest)
    return fields
