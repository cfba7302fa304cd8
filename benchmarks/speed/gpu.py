"""Times on a GPU and on the same machine's CPU, with the relative difference between their results."""

import itertools
from functools import partial

import torch

import invscat
from benchmarks.common import compute_relative_error, format_duration, print_header, print_row, time_call
from benchmarks.speed.inputs import BASIC_CASES, CASES, rasterize_case, simulate_case
from benchmarks.speed.methods import ITERATION_LIMITS, MODEL_CASES, simulate_model_case
from invscat.api.method_registry import METHODS

# Empirical: above this duration, the warm-up is a negligible part of a first run on the CPU.
_SINGLE_RUN_THRESHOLD_SECONDS = 2
_DATASET_FILE_NAMES = (f"scenes{index}.h5" for index in itertools.count())


def time_on_device(job, device):
    """Return the seconds and the result of `job`, after a warm-up unless that is negligible."""
    run_job = partial(job, device=device)
    seconds, values = time_call(run_job)
    # A first run builds FFT plans and loads kernels, which takes seconds on a GPU.
    if device == "cuda" or seconds < _SINGLE_RUN_THRESHOLD_SECONDS:
        return time_call(run_job)
    return seconds, values


def print_device_row(label, job):
    """Compare `job(device=)` on both devices. It returns an array on the CPU, which synchronizes the GPU."""
    cpu_seconds, cpu_values = time_on_device(job, "cpu")
    gpu_seconds, gpu_values = time_on_device(job, "cuda")
    print_row(
        label,
        format_duration(cpu_seconds),
        format_duration(gpu_seconds),
        f"{cpu_seconds / gpu_seconds:.2g}",
        f"{compute_relative_error(gpu_values, cpu_values):.0e}",
    )


def simulate_fields(scene, setup, **options):
    return invscat.simulate(scene, setup, **options).scattered


def compute_gradient(scene, setup, device):
    """Return the gradient of Σ |scattered field|² with respect to the permittivity."""
    permittivity = torch.tensor(scene, device=device, requires_grad=True)
    physics = invscat.Physics(setup, cells=len(scene), device=device)
    physics(permittivity).abs().square().sum().backward()
    return permittivity.grad.cpu()


def reconstruct_first_image(measurement, **options):
    result = invscat.reconstruct(measurement, **options)
    return next(iter(result.images.values()))


def generate_dataset_fields(device):
    file_name = next(_DATASET_FILE_NAMES)
    dataset = invscat.dataset("digits", "ring16", file_name, count=512, workers=1, device=device)
    return dataset.arrays["scattered"]


def print_solver_rows():
    for case_name, case in BASIC_CASES.items():
        job = partial(simulate_fields, rasterize_case(case_name), case.setup)
        print_device_row(f"Fields, {case_name}", job)
    scene = rasterize_case("tenfold")
    setup = CASES["tenfold"].setup
    job = partial(simulate_fields, scene, setup, precision="double")
    print_device_row("Fields, tenfold, in double precision", job)
    print_device_row("Their gradient, in single precision", partial(compute_gradient, scene, setup))


def print_reconstruction_row(label, measurement, **options):
    print_device_row(label, partial(reconstruct_first_image, measurement, **options))


def main():
    print(f"\n{torch.cuda.get_device_name()}, {torch.get_num_threads()} threads, PyTorch {torch.__version__}")
    print_header("Job", "CPU", "GPU", "Ratio", "Difference")
    print_solver_rows()
    for case_name in BASIC_CASES:
        print_reconstruction_row(f"`auto`, {case_name}", simulate_case(case_name))
    for method in METHODS:
        # The rows of `auto` cover it.
        if method == "gauss-newton":
            continue
        steps = ITERATION_LIMITS.get(method)
        print_reconstruction_row(f"`{method}`, small", simulate_case("small"), method=method, steps=steps)
    print_reconstruction_row("`twofold-som`, tenfold", simulate_case("tenfold"), method="twofold-som")
    for model_name in MODEL_CASES:
        print_reconstruction_row(f"`--model {model_name}`", simulate_model_case(model_name), model=model_name)
    print_device_row("A data set of 512 digits, on one thread", generate_dataset_fields)
