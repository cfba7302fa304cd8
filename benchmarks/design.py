"""Reconstruction errors of the transmitters that `design` selects on an arc, against even and random sets.

The optional argument is the family of scenes.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import invscat
from benchmarks.common import print_header, print_row
from invscat.diagnostics.metrics import compute_relative_rmse
from invscat.diagnostics.transmitter_selection import select_evenly_spaced
from invscat.parallel import WorkerPool

# The protocol of docs/accuracy.md.
CANDIDATE_COUNT = 13
SCENE_COUNT = 96
NOISE_LEVEL = 0.05
SET_SIZES = (2, 4)
ARCS = {
    "180°": {"start": -90, "step": 15},
    "120°": {"start": 10, "step": 10},
}


def create_arc_setup(arc):
    """Return `ring16`'s domain, with transmitters on `arc` and receivers over three quarters of the ring."""
    return invscat.load_setup("ring16").replace(
        transmitters={"ring": {"count": CANDIDATE_COUNT, "radius": 3.0, **arc}},
        receivers={"ring": {"count": 24, "radius": 3.0, "start": -120, "step": 11.25}},
    )


def compute_reconstruction_error(setup, case):
    """Return the relative RMSE of one scene's image from a subset of the transmitters."""
    fields, true_image, transmitter_indices = case
    is_selected = np.isin(np.arange(CANDIDATE_COUNT), transmitter_indices)
    masked_fields = np.where(is_selected[:, None], fields, np.nan)
    result = invscat.reconstruct(masked_fields, setup, check=False)
    return compute_relative_rmse(result.permittivity, true_image)


def compute_strategy_errors(setup, fields, true_images, strategies):
    """Return the errors (strategy, scene). A strategy lists the transmitter indices for each scene."""
    cases = []
    for strategy in strategies:
        cases.extend(zip(fields, true_images, strategy, strict=True))
    indexed_errors = sorted(WorkerPool().map(compute_reconstruction_error, setup, cases))
    return np.reshape([error for _, error in indexed_errors], (len(strategies), SCENE_COUNT))


def format_mean(values):
    """Return the mean with its standard error."""
    return f"{np.mean(values):+.4f} ± {np.std(values) / len(values) ** 0.5:.4f}"


def print_arc_rows(label, setup, scene_family, work_directory):
    selections = invscat.design(setup, scene_family, most=max(SET_SIZES))
    dataset_path = work_directory / f"{label}.h5"
    dataset = invscat.dataset(scene_family, setup, dataset_path, count=SCENE_COUNT, split="test")
    true_images = dataset.get_material(slice(None)).arrays["permittivity"]
    fields = invscat.simulate(true_images, setup, noise=NOISE_LEVEL).scattered
    rng = np.random.default_rng(0)
    for set_size in SET_SIZES:
        selected_indices = selections[set_size - 1].transmitters
        strategies = [
            [selected_indices] * SCENE_COUNT,
            [select_evenly_spaced(CANDIDATE_COUNT, set_size)] * SCENE_COUNT,
            [np.linspace(0, CANDIDATE_COUNT - 1, set_size).round()] * SCENE_COUNT,
            [rng.permutation(CANDIDATE_COUNT)[:set_size] for _ in range(SCENE_COUNT)],
        ]
        design_errors, *baseline_errors = compute_strategy_errors(setup, fields, true_images, strategies)
        excess_errors = [format_mean(errors - design_errors) for errors in baseline_errors]
        print_row(label, set_size, selected_indices, f"{design_errors.mean():.4f}", *excess_errors)


def main():
    scene_family = sys.argv[1] if len(sys.argv) > 1 else "cylinders"
    print_header("Arc", "k", "Chosen", "Its error", "Even", "Even, end to end", "Random")
    with tempfile.TemporaryDirectory() as work_directory:
        for label, arc in ARCS.items():
            print_arc_rows(label, create_arc_setup(arc), scene_family, Path(work_directory))


if __name__ == "__main__":
    main()
