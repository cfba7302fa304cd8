"""The shipped models' speed against GenEISP's networks, and their errors on missing or unfamiliar data."""

import numpy as np
import torch
from torch import nn

import invscat
from benchmarks.common import measure_seconds, print_header, print_row
from invscat.benchmarking.protocols import load_test_scenes
from invscat.diagnostics.metrics import compute_relative_rmse
from invscat.parallel import WorkerPool
from invscat.progress import ignore_progress

# The protocol of docs/accuracy.md.
SCENE_COUNT = 200
AUSTRIA_DRAW_COUNT = 10
TIMING_SCENE_COUNT = 40
TIMING_ROUND_COUNT = 5
# The preset `ring16`.
TRANSMITTER_COUNT = 16
RECEIVER_COUNT = 32
PIXEL_COUNT = 64**2
# GenEISP's MLP. Its input is the complex field at each receiver, and 10 octaves of sin and cos of x and y.
MLP_WIDTH = 256
MLP_DEPTH = 8
MLP_INPUT_SIZE = 2 * RECEIVER_COUNT + 10 * 2 * 2


def create_geneisp_mlp():
    """Return GenEISP's MLP for one transmitter. It is untrained, since weights do not affect its time."""
    layers = []
    for input_size in [MLP_INPUT_SIZE] + [MLP_WIDTH] * (MLP_DEPTH - 1):
        layers += [nn.Linear(input_size, MLP_WIDTH), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.Linear(MLP_WIDTH, 2), nn.Tanh()).requires_grad_(False)


def print_speed_table(measurement):
    model = invscat.load_model("digits", "ring16")
    batch = measurement.scattered[:TIMING_SCENE_COUNT]
    jobs = {
        "The network, one scene a call": lambda: [model.predict(fields) for fields in batch],
        f"The network, {len(batch)} scenes a call": lambda: model.predict(batch),
        "With the update, uncertainty and verdict": lambda: invscat.reconstruct(
            batch, "ring16", model=model, check=False
        ),
    }
    mlps = [create_geneisp_mlp() for _ in range(TRANSMITTER_COUNT)]
    mlp_inputs = torch.randn(PIXEL_COUNT, MLP_INPUT_SIZE)

    def run_mlps():
        return [mlp(mlp_inputs) for mlp in mlps]

    print_header("Job", "ms a scene", "GenEISP's MLPs, ms", "Ratio")
    for label, job in jobs.items():
        # The measurements alternate, so that a change in the machine's load affects both.
        timings = [
            (measure_seconds(job, repeats=1) / len(batch), measure_seconds(run_mlps, repeats=1))
            for _ in range(TIMING_ROUND_COUNT)
        ]
        model_seconds, mlp_seconds = np.median(timings, axis=0)
        speedup = mlp_seconds / model_seconds
        print_row(label, f"{1e3 * model_seconds:.2f}", f"{1e3 * mlp_seconds:.0f}", f"{speedup:.1f}")


def print_missing_data_table(scenes, measurement):
    # Each mask broadcasts to (transmitter, receiver), and is True for a pair that is removed.
    missing_masks = {
        "nothing": False,
        "8 receivers at random": np.random.default_rng(0).permutation(RECEIVER_COUNT) < 8,
        "8 neighbouring receivers": np.arange(RECEIVER_COUNT) < 8,
    }
    transmitter_indices = np.arange(TRANSMITTER_COUNT)[:, None]
    for stride in (2, 4, 8, 16):
        label = f"all but {TRANSMITTER_COUNT // stride} transmitters"
        missing_masks[label] = transmitter_indices % stride > 0
    print_header("Missing", "Relative RMSE")
    for label, missing_mask in missing_masks.items():
        fields = np.where(missing_mask, np.nan, measurement.scattered)
        images = invscat.reconstruct(fields, "ring16", model="digits", check=False).permittivity
        errors = list(map(compute_relative_rmse, images, scenes.true_images, strict=True))
        print_row(label, f"{np.mean(errors):.3f}")


def print_out_of_distribution_row(protocols, model_name, scene_count):
    rows = invscat.benchmark(
        protocols, [model_name], transmitters=[TRANSMITTER_COUNT, 1], noise=[0.05, 0.3], count=scene_count
    )
    measured_rows = [row for row in rows if not row.published]
    image_count = sum(row.count for row in measured_rows)
    wrong_count = sum(row.wrong for row in measured_rows)
    undetected_count = sum(row.wrong_consistent for row in measured_rows)
    print_row(", ".join(protocols), f"`{model_name}`", f"{wrong_count} of {image_count}", undetected_count)


def main():
    scenes = load_test_scenes("digits", SCENE_COUNT, None, WorkerPool(), ignore_progress)
    measurement = scenes.create_measurement(TRANSMITTER_COUNT, noise=0.05, seed=0)
    print_speed_table(measurement)
    print_missing_data_table(scenes, measurement)
    print_header("Scenes", "Model", "Images with error above 0.1", "Of those, `consistent`")
    print_out_of_distribution_row(["austria-1.5", "austria-2"], "digits", AUSTRIA_DRAW_COUNT)
    print_out_of_distribution_row(["digits"], "cylinders", SCENE_COUNT)


if __name__ == "__main__":
    main()
