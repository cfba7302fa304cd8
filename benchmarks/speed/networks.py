"""The time of each shipped network, and its ratio to the time spent in PyTorch's numerical kernels."""

from functools import partial

import numpy as np

import invscat
from benchmarks.common import format_duration, measure_seconds, print_header, print_row
from benchmarks.speed.floor import PRODUCTS, TRANSFORMS_AND_FACTORS, floor
from benchmarks.speed.methods import MODEL_CASES

BATCH_SIZE = 64
# The order of magnitude of scattered fields under the presets.
FIELD_AMPLITUDE = 0.01


def create_random_fields(setup):
    """Return complex Gaussian fields (BATCH_SIZE, F, T, R)."""
    components = np.random.default_rng(0).standard_normal((BATCH_SIZE, *setup.shape, 2))
    return FIELD_AMPLITUDE * components.view(complex)[..., 0]


def main():
    print_header("Network", "One scene", "Over its floor", f"A scene, of {BATCH_SIZE}", "Over its floor")
    for model_name, case in MODEL_CASES.items():
        model = invscat.load_model(model_name, case.preset_name)
        fields = create_random_fields(model.card.setup)
        cells = []
        for scene_count in (1, BATCH_SIZE):
            predict = partial(model.predict, fields[:scene_count])
            total_seconds = measure_seconds(predict, repeats=15)
            kernel_seconds = floor(predict, PRODUCTS + TRANSFORMS_AND_FACTORS)
            cells += [format_duration(total_seconds / scene_count), f"{total_seconds / kernel_seconds:.1f}"]
        print_row(f"`{model_name}`, `{case.preset_name}`", *cells)
