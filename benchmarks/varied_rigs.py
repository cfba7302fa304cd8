"""Count the `general` test scenes on which a method fails, under five rigs in air and two others."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import invscat
from benchmarks.common import get_data_directory, print_header, print_row
from benchmarks.scene_scores import score_reconstruction

# The total is over these. The others are a single transmitter and a lossy tank.
RIGS_IN_AIR = ("ring16", "ring4", "ports8", "ports16", "arc180")
RIG_NAMES = (*RIGS_IN_AIR, "ring1", "tank12")
PRESET_NAMES = ("ring16", "ring1")
TANK_RANGES = {"permittivity": (7, 44), "conductivity": (0, 0.6)}
# The protocol: this many scenes under each rig, with this noise. An image above this error is a failure.
SCENE_COUNT = 24
NOISE_LEVEL = 0.05
MAX_RELATIVE_RMSE = 0.2
# The fields are simulated on twice the image's cells per side, which avoids the inverse crime.
SOLVER_CELL_COUNT = 128


def simulate_scenes(setup, seed, **ranges):
    """Return the noise-free fields (N, F, T, R) and the permittivities (N, *cells) of the test scenes."""
    with tempfile.TemporaryDirectory() as directory:
        dataset = invscat.dataset(
            "general",
            setup,
            Path(directory) / "scenes.h5",
            count=SCENE_COUNT,
            seed=seed,
            split="test",
            cells=SOLVER_CELL_COUNT,
            workers=1,
            **ranges,
        )
        return np.array(dataset.arrays["scattered"]), np.array(dataset.arrays["permittivity"])


def create_measurement(fields, setup, seed):
    """Return `fields` (F, T, R) plus complex Gaussian noise of `NOISE_LEVEL` times each frequency's rms."""
    noise = np.random.default_rng(seed).standard_normal((*fields.shape, 2)) @ [1, 1j] / np.sqrt(2)
    rms = np.sqrt(np.nanmean(abs(fields) ** 2, axis=(1, 2), keepdims=True))
    return invscat.Measurement(fields + NOISE_LEVEL * rms * noise, setup, provenance={"noise": NOISE_LEVEL})


def score_rig(rig_name, scene_indices, seed, method):
    """Print a row for each scene as it finishes, and return their scores."""
    source = (
        rig_name if rig_name in PRESET_NAMES else get_data_directory() / "varied-rigs" / f"{rig_name}.toml"
    )
    setup = invscat.load_setup(source)
    fields, permittivities = simulate_scenes(setup, seed, **TANK_RANGES if rig_name == "tank12" else {})
    rig_scores = []
    for index in scene_indices:
        measurement = create_measurement(fields[index], setup, [seed, index])
        scores = score_reconstruction(measurement, permittivities[index], method)
        print_row(
            rig_name, index, f"{scores.relative_rmse:.3f}", scores.verdict, f"{scores.cpu_seconds:.2f} s"
        )
        rig_scores.append(scores)
    return rig_scores


def print_summary(label, scene_scores):
    errors = np.array([scores.relative_rmse for scores in scene_scores])
    cpu_seconds = [scores.cpu_seconds for scores in scene_scores]
    has_failed = errors > MAX_RELATIVE_RMSE
    print_row(
        label,
        f"{has_failed.sum()} of {len(errors)}",
        f"{errors.mean():.3f}",
        f"{np.median(errors):.4f}",
        f"{np.mean([scores.coverage for scores in scene_scores]):.1%}",
        f"{np.median(cpu_seconds):.2f} s",
        f"{np.mean(cpu_seconds):.2f} s",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rigs", nargs="*", choices=RIG_NAMES, help="by default all")
    parser.add_argument("--scenes", nargs="+", type=int, default=range(SCENE_COUNT), help="their indices")
    parser.add_argument("--seed", type=int, default=3, help="3 is for reports; tune on any other")
    parser.add_argument("--method", default="auto", help="a method's name, or universal")
    arguments = parser.parse_args()
    print_header("Rig", "scene", "relative RMSE", "verdict", "CPU time")
    scores_by_rig = {
        rig_name: score_rig(rig_name, arguments.scenes, arguments.seed, arguments.method)
        for rig_name in arguments.rigs or RIG_NAMES
    }
    print_header("Rig", "failed", "mean relative RMSE", "median", "in 2σ", "median CPU time", "mean CPU time")
    for rig_name, rig_scores in scores_by_rig.items():
        print_summary(rig_name, rig_scores)
    if scores_by_rig.keys() >= set(RIGS_IN_AIR):
        print_summary("five rigs in air", [scores for name in RIGS_IN_AIR for scores in scores_by_rig[name]])


if __name__ == "__main__":
    main()
