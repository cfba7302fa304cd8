"""The scenes and results of "Microwave Imaging of Uniaxial Objects Using a Hybrid Input U-Net"."""

from itertools import product
from typing import NamedTuple

from invscat.benchmarking.job_options import DatasetOptions
from invscat.benchmarking.published_results import PublishedResult

# The paper's three cases: the noise level for each range of permittivity.
NOISE_BY_PERMITTIVITY_RANGE = {(1.0, 1.5): 0.2, (1.5, 2.0): 0.05, (2.0, 2.5): 0.05}
MIDDLE_PERMITTIVITY_RANGE = (1.5, 2.0)
# Its Tables 1 to 3: the error and the SSIM with the BP input, and then with the BP-DSM input.
_PUBLISHED_SCORES = {
    ("tm", (1.0, 1.5)): ((0.0705, 0.8159), (0.0638, 0.8685)),
    ("te", (1.0, 1.5)): ((0.0570, 0.8817), (0.0471, 0.9213)),
    ("tm", (1.5, 2.0)): ((0.0570, 0.9379), (0.0477, 0.9403)),
    ("te", (1.5, 2.0)): ((0.0654, 0.9357), (0.0451, 0.9724)),
    ("tm", (2.0, 2.5)): ((0.0837, 0.8648), (0.0777, 0.8710)),
    ("te", (2.0, 2.5)): ((0.0787, 0.8631), (0.0651, 0.9037)),
}
# The paper places 10 objects at 50 positions each, and splits those scenes into 400 and 100.
_OBJECT_COUNT = 10
# A tenth of a training set is kept for validation, which leaves 400.
_TRAINING_SCENE_COUNT = 444
_SEEN_SCENE_COUNT = 100
# Unseen objects vary more, so their mean needs more scenes.
_UNSEEN_SCENE_COUNT = 500
# Three times as fine as the images, which avoids the inverse crime.
_SOLVER_CELLS = 96


class UniaxialTestSet(NamedTuple):
    """The test scenes of one polarization and one range of permittivity.

    Attributes:
        has_seen_objects: whether they hold the training set's objects at other positions, as in the paper.
    """

    mode: str
    permittivity: tuple[float, float]
    has_seen_objects: bool

    @property
    def training_set_name(self) -> str:
        low, high = self.permittivity
        return f"{self.mode}-{low:g}-{high:g}"

    @property
    def name(self) -> str:
        return f"{self.training_set_name}-{'seen' if self.has_seen_objects else 'unseen'}"

    @property
    def setup(self) -> str:
        """The name of the preset."""
        return f"uniaxial-{self.mode}"

    @property
    def noise(self) -> float:
        """The paper's noise level."""
        return NOISE_BY_PERMITTIVITY_RANGE[self.permittivity]

    @property
    def published_results(self) -> list[PublishedResult]:
        bp_scores, hybrid_scores = _PUBLISHED_SCORES[self.mode, self.permittivity]
        return [PublishedResult("BP U-Net", *bp_scores), PublishedResult("BP-DSM U-Net", *hybrid_scores)]

    def get_training_set_options(self) -> DatasetOptions:
        return DatasetOptions(
            permittivity=self.permittivity,
            cells=_SOLVER_CELLS,
            objects=_OBJECT_COUNT,
            count=_TRAINING_SCENE_COUNT,
        )

    def get_test_options(self, max_count: int) -> DatasetOptions:
        return DatasetOptions(
            permittivity=self.permittivity,
            cells=_SOLVER_CELLS,
            objects=_OBJECT_COUNT if self.has_seen_objects else None,
            count=min(_SEEN_SCENE_COUNT if self.has_seen_objects else _UNSEEN_SCENE_COUNT, max_count),
            split="test",
        )


def _list_test_sets() -> list[UniaxialTestSet]:
    combinations = product((True, False), NOISE_BY_PERMITTIVITY_RANGE, ("tm", "te"))
    return [UniaxialTestSet(mode, permittivity, is_seen) for is_seen, permittivity, mode in combinations]


TEST_SETS = {test_set.name: test_set for test_set in _list_test_sets()}
