"""The times of the hybrid-input U-Net, and a measured object's permittivity components from TM and TE data.

The arguments `costs` and `measured` select a table; by default both are printed.
"""

import tempfile
from pathlib import Path

import numpy as np
import torch

import invscat
from benchmarks.common import (
    get_data_directory,
    measure_seconds,
    print_header,
    print_row,
    print_selected_tables,
    time_call,
)
from invscat.benchmarking.fresnel_targets import FITTED_GEOMETRIES
from invscat.benchmarking.uniaxial_protocol import MIDDLE_PERMITTIVITY_RANGE, UniaxialTestSet

# The protocol of docs/papers.md.
TIMING_SCENE_COUNT = 20
TIMING_REPEAT_COUNT = 200
INTERIOR_RADIUS_FRACTION = 0.7


def print_cost_row(mode, work_directory):
    test_set = UniaxialTestSet(mode, MIDDLE_PERMITTIVITY_RANGE, has_seen_objects=True)
    dataset_options = test_set.get_training_set_options()
    dataset = invscat.dataset("uniaxial", test_set.setup, work_directory / f"{mode}.h5", **dataset_options)
    model_path = work_directory / f"{mode}.safetensors"
    training_seconds, model = time_call(
        lambda: invscat.train(dataset, model_path, method="bp-dsm", noise=test_set.noise)
    )
    scenes = dataset.get_material(slice(TIMING_SCENE_COUNT)).arrays
    measurement = invscat.simulate(scenes, test_set.setup, noise=test_set.noise)
    fields = measurement.scattered[0]

    def compute_network_input():
        return model.estimator.compute_initial_image(model.mask_fields(fields[None]))

    timings = [
        measure_seconds(compute_network_input, TIMING_REPEAT_COUNT),
        measure_seconds(lambda: model.predict(fields), TIMING_REPEAT_COUNT),
        np.median(invscat.reconstruct(measurement, model="uniaxial").seconds),
    ]
    timing_cells = [f"{1e3 * seconds:.1f} ms" for seconds in timings]
    print_row(test_set.setup, f"{training_seconds:.0f} s", *timing_cells)


def print_cost_table():
    print_header("Setup", "Training", "BP and DSM", "with the U-Nets", "`uniaxial`, with update and verdict")
    with tempfile.TemporaryDirectory() as work_directory:
        for mode in ("tm", "te"):
            print_cost_row(mode, Path(work_directory))
    print(f"\non {torch.get_num_threads()} threads")


def format_component_means(result, disc):
    """Return each permittivity component's mean over the interior of `disc`, and their relative range."""
    x, y = result.grid.get_coordinates()
    distances = np.hypot(x - disc.center[0], y - disc.center[1])
    interior_mask = distances < INTERIOR_RADIUS_FRACTION * disc.radius
    means = [image[interior_mask].mean() for key, image in result.images.items() if "permittivity" in key]
    text = ", ".join(f"{mean:.2f}" for mean in means)
    if len(means) > 1:
        text += f" ({max(means) / min(means) - 1:.1%} apart)"
    return text


def print_measured_table():
    paths = [get_data_directory() / "fresnel" / f"FoamDielExt{mode}.exp" for mode in ("TM", "TE")]
    print_header("Anisotropy", "Foam", "Rod", "Verdict")
    for anisotropy in ("none", "uniaxial", "diagonal"):
        result = invscat.reconstruct(paths, anisotropy=anisotropy)
        disc_cells = [format_component_means(result, disc) for disc in FITTED_GEOMETRIES["FoamDielExtTM"]]
        print_row(anisotropy, *disc_cells, result.reports[0].format_summary())


def main():
    print_selected_tables({"costs": print_cost_table, "measured": print_measured_table})


if __name__ == "__main__":
    main()
