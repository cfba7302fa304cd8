"""Results from the literature, on the authors' own scenes. The protocols rebuild those from the papers.

All but Austria are from "Generalizable Neural Electromagnetic Inverse Scattering": its first version (arXiv
2506.21349v1), and its later one (CVPR 2026), whose figures are second-hand and not checked against its text.
Its authors distribute scenes and weights with their code (gomenei/SingleTX-EISP), which are not used here.
"""

from typing import NamedTuple

from invscat.benchmarking.case import Case
from invscat.benchmarking.scoring import Row

type Scores = tuple[float, float, float]
"""The relative RMSE, the SSIM and the PSNR in dB."""


class PublishedResult(NamedTuple):
    """A method, by its name in the paper, with its relative RMSE, SSIM, PSNR and IoU."""

    method: str
    error: float
    ssim: float | None = None
    psnr: float | None = None
    iou: float | None = None

    def to_row(self, case: Case) -> Row:
        return Row(*case, **self._asdict(), published=True)


# The paper's simulated measurements.
FULL_TRANSMITTER_COUNT = 16
NOISE_LEVELS = (0.05, 0.3)
FRESNEL_SCENES = "fresnel"
DIGITS_3D_SCENES = "digits-3d"
MODELNET_SCENES = "modelnet"

# The paper's name for each method.
PAPER_METHOD_NAMES = {
    "bp": "BP",
    "twofold-som": "2-fold SOM",
    "som": "Gs-SOM",
    "bps": "BPS",
    "pgan": "PGAN",
    "physics-net": "Physics-Net",
    "img-interiors": "Img-Interiors",
    "geneisp": "GenEISP",
}

# Table 2. Each method has scores for these scenes and noise levels; 2-fold SOM lacks the last.
# fmt: off
_TABLE2_COLUMNS = (
    ("digits", 0.05), ("digits", 0.3), ("cylinders", 0.05), ("cylinders", 0.3), (FRESNEL_SCENES, 0.0),
)
_ALL_TRANSMITTER_SCORES: dict[str, tuple[Scores, ...]] = {
    "bp": (
        (0.177, 0.719, 16.43), (0.178, 0.716, 16.38), (0.052, 0.905, 27.41), (0.053, 0.904, 27.42),
        (0.190, 0.779, 16.19),
    ),
    "twofold-som": (
        (0.154, 0.757, 20.93), (0.156, 0.738, 20.84), (0.031, 0.917, 32.23), (0.038, 0.889, 30.63),
    ),
    "som": (
        (0.072, 0.923, 28.31), (0.081, 0.901, 27.13), (0.023, 0.946, 35.40), (0.024, 0.937, 34.89),
        (0.184, 0.790, 17.00),
    ),
    "bps": (
        (0.093, 0.909, 25.00), (0.105, 0.891, 23.90), (0.027, 0.963, 33.00), (0.029, 0.956, 32.42),
        (0.310, 0.664, 17.05),
    ),
    "pgan": (
        (0.084, 0.916, 25.80), (0.091, 0.910, 25.31), (0.026, 0.966, 35.56), (0.032, 0.947, 33.91),
        (0.121, 0.926, 24.78),
    ),
    "physics-net": (
        (0.075, 0.932, 26.17), (0.093, 0.906, 24.58), (0.027, 0.934, 32.72), (0.030, 0.927, 32.08),
        (0.170, 0.788, 18.48),
    ),
    "img-interiors": (
        (0.200, 0.863, 26.41), (0.336, 0.760, 19.01), (0.036, 0.947, 35.05), (0.047, 0.932, 32.62),
        (0.153, 0.837, 23.26),
    ),
    "geneisp": (
        (0.055, 0.955, 29.31), (0.077, 0.923, 26.52), (0.021, 0.961, 36.74), (0.027, 0.942, 34.23),
        (0.119, 0.912, 24.89),
    ),
}
_ONE_TRANSMITTER_SCORES: dict[str, tuple[Scores, ...]] = {
    "bp": (
        (0.194, 0.698, 15.40), (0.194, 0.696, 15.40), (0.065, 0.892, 25.30), (0.065, 0.892, 25.30),
        (0.199, 0.770, 16.29),
    ),
    "twofold-som": (
        (0.432, 0.556, 12.49), (0.828, 0.382, 9.45), (0.060, 0.859, 26.63), (0.157, 0.639, 20.07),
    ),
    "som": (
        (0.460, 0.598, 15.31), (0.404, 0.557, 14.91), (0.046, 0.888, 29.62), (0.051, 0.862, 28.77),
        (0.192, 0.779, 16.66),
    ),
    "bps": (
        (0.189, 0.774, 18.75), (0.205, 0.744, 17.97), (0.045, 0.891, 29.29), (0.055, 0.862, 27.68),
        (0.348, 0.669, 16.18),
    ),
    "pgan": (
        (0.133, 0.867, 21.69), (0.153, 0.830, 20.41), (0.033, 0.932, 32.02), (0.040, 0.914, 29.94),
        (0.248, 0.680, 16.85),
    ),
    "physics-net": (
        (0.137, 0.798, 19.98), (0.152, 0.783, 19.38), (0.055, 0.887, 26.60), (0.056, 0.890, 26.48),
        (0.175, 0.771, 17.45),
    ),
    "img-interiors": (
        (0.422, 0.400, 13.04), (0.701, 0.304, 9.71), (0.204, 0.568, 17.19), (0.330, 0.453, 12.38),
        (0.305, 0.705, 17.34),
    ),
    "geneisp": (
        (0.079, 0.914, 26.41), (0.111, 0.864, 23.56), (0.028, 0.941, 34.16), (0.037, 0.916, 31.93),
        (0.129, 0.870, 23.94),
    ),
}
# fmt: on


def _collect_table2_results() -> dict[Case, list[PublishedResult]]:
    results: dict[Case, list[PublishedResult]] = {}
    for column, (scenes, noise) in enumerate(_TABLE2_COLUMNS):
        full_count = None if scenes == FRESNEL_SCENES else FULL_TRANSMITTER_COUNT
        for transmitter_count, table in ((full_count, _ALL_TRANSMITTER_SCORES), (1, _ONE_TRANSMITTER_SCORES)):
            results[Case(scenes, transmitter_count, noise)] = [
                PublishedResult(PAPER_METHOD_NAMES[method], *scores[column])
                for method, scores in table.items()
                if column < len(scores)
            ]
    return results


# Table 2, and the Img-Interiors paper's result on the Austria profile.
PUBLISHED_RESULTS = _collect_table2_results() | {
    Case("austria-1.5", FULL_TRANSMITTER_COUNT, 0.05): [PublishedResult("Img-Interiors", 0.051)]
}

# One model of the later version serves digits and cylinders. Its 3D figures are only a guide: its Green's
# function is scalar, and its fields are solved on the image's grid.
_LATER_VERSION = "GenEISP, later version, second-hand"
_LATER_VERSION_RESULTS = {
    Case("digits", 16, 0.05): PublishedResult(_LATER_VERSION, 0.039),
    Case("digits", 16, 0.3): PublishedResult(_LATER_VERSION, 0.050),
    Case("cylinders", 16, 0.05): PublishedResult(_LATER_VERSION, 0.020),
    Case("digits", 1, 0.05): PublishedResult(_LATER_VERSION, 0.085),
    Case("digits", 1, 0.3): PublishedResult(_LATER_VERSION, 0.127),
    Case("cylinders", 1, 0.05): PublishedResult(_LATER_VERSION, 0.031),
    Case(DIGITS_3D_SCENES, 1, 0.05): PublishedResult(f"{_LATER_VERSION}, scalar 3D", 0.120, iou=0.769),
    Case(MODELNET_SCENES, 1, 0.05): PublishedResult(
        f"{_LATER_VERSION}, scalar 3D, on ShapeNet", 0.064, iou=0.762
    ),
}


def get_later_version_rows(case: Case) -> list[Row]:
    """Return the row of GenEISP's later version, if its figure for `case` is known."""
    result = _LATER_VERSION_RESULTS.get(case)
    return [] if result is None else [result.to_row(case)]


# Tables 3 and 4, on digits at each of `NOISE_LEVELS`.
SCORES_BY_TRANSMITTER_COUNT: dict[int | None, tuple[Scores, Scores]] = {
    1: ((0.079, 0.914, 26.41), (0.111, 0.864, 23.56)),
    4: ((0.059, 0.947, 28.52), (0.083, 0.910, 25.87)),
    8: ((0.056, 0.953, 29.06), (0.079, 0.918, 26.23)),
    12: ((0.054, 0.955, 29.30), (0.077, 0.922, 26.47)),
    16: ((0.055, 0.955, 29.31), (0.077, 0.923, 26.52)),
}
SCORES_BY_LOSSES: dict[tuple[str, ...], tuple[Scores, Scores]] = {
    ("current",): ((0.082, 0.909, 25.91), (0.115, 0.860, 23.10)),
    ("current", "permittivity"): ((0.080, 0.914, 26.30), (0.112, 0.867, 23.45)),
    ("current", "scattering"): ((0.083, 0.906, 25.96), (0.120, 0.839, 22.91)),
    ("current", "permittivity", "scattering"): ((0.079, 0.914, 26.41), (0.111, 0.864, 23.56)),
}

# Table 5: the standard deviations of GenEISP's rows in Table 2, over three draws of the noise.
STANDARD_DEVIATIONS: dict[Case, Scores] = {
    Case("digits", 16, 0.05): (3.7e-5, 2.4e-5, 2.6e-3),
    Case("digits", 16, 0.3): (5.0e-5, 1.1e-4, 3.2e-3),
    Case("cylinders", 16, 0.05): (9.0e-6, 2.6e-5, 1.5e-3),
    Case("cylinders", 16, 0.3): (2.1e-5, 2.1e-5, 3.4e-3),
    Case("digits", 1, 0.05): (2.8e-5, 4.9e-5, 1.8e-3),
    Case("digits", 1, 0.3): (1.2e-4, 2.0e-4, 7.9e-3),
    Case("cylinders", 1, 0.05): (8.0e-6, 8.0e-6, 2.7e-3),
    Case("cylinders", 1, 0.3): (7.0e-6, 6.1e-5, 6.6e-3),
}
