"""Times of every method in every mode and of every shipped model, in Python and through the command."""

from typing import NamedTuple

import invscat
from benchmarks.common import format_duration, measure_command, print_header, print_row
from benchmarks.speed.inputs import BASIC_CASES, CASES, simulate_case
from benchmarks.speed.timing import measure_cpu_seconds
from invscat.api.method_registry import METHODS


class ModelCase(NamedTuple):
    scene_family: str
    preset_name: str


MODEL_CASES = {
    "general": ModelCase("general", "ring16"),
    "digits": ModelCase("digits", "ring16"),
    "cylinders": ModelCase("cylinders", "ring1"),
    "geneisp-digits": ModelCase("digits", "ring16"),
    "uniaxial": ModelCase("uniaxial", "uniaxial-te"),
    "digits-3d": ModelCase("digits", "sphere1"),
}
# The default of 3000 iterations takes a hundred times as long.
ITERATION_LIMITS = {"img-interiors": 30}
RESULT_FILE_NAME = "image.h5"


def measure_reconstruction(measurements, **options):
    """Return the table cells with the time in Python, and the time and the peak memory of the command."""
    arguments = []
    for index, measurement in enumerate(measurements):
        file_name = f"measurement{index}.h5"
        invscat.write(measurement, file_name)
        arguments.append(file_name)
    for name, value in options.items():
        if value is not None:
            arguments += [f"--{name}", value]
    command_seconds, gigabytes = measure_command(
        "reconstruct", *arguments, "-o", RESULT_FILE_NAME, is_cpu_time=True
    )
    python_seconds = measure_cpu_seconds(lambda: invscat.reconstruct(measurements, **options), repeats=3)
    return [format_duration(python_seconds), format_duration(command_seconds), f"{gigabytes:.2f} GB"]


def print_reconstruction_row(label, measurements, **options):
    cells = measure_reconstruction(measurements, **options)
    print_row(label, *cells, invscat.read(RESULT_FILE_NAME).verdict)


def simulate_model_case(model_name):
    """Return a noisy measurement of one test scene from the model's training distribution."""
    scene_family, preset_name = MODEL_CASES[model_name]
    dataset = invscat.dataset(scene_family, preset_name, "scene.h5", count=1, seed=9, split="test")
    return invscat.simulate(dataset.get_material(0).arrays, preset_name, noise=0.05)


def main():
    print_header("Method", *BASIC_CASES)
    for method in METHODS:
        steps = ITERATION_LIMITS.get(method)
        columns = [
            measure_reconstruction([simulate_case(name)], method=method, steps=steps) for name in BASIC_CASES
        ]
        print_row(f"`{method}`", *map(", ".join, columns))

    titles = ("Python", "Command", "Memory", "Verdict")
    print_header("`auto` on", *titles)
    for case_name in CASES:
        print_reconstruction_row(case_name, [simulate_case(case_name)])
    tm_and_te = [simulate_case("small"), simulate_case("TE")]
    print_reconstruction_row("small and TE, as uniaxial", tm_and_te, anisotropy="uniaxial")

    print_header("Model", *titles)
    for model_name, case in MODEL_CASES.items():
        label = f"`{model_name}`, `{case.preset_name}`"
        print_reconstruction_row(label, [simulate_model_case(model_name)], model=model_name)
