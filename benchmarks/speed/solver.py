"""The forward solver beside its floor and plain FFT-BiCGSTAB, both with scattered fields right to 1e-4."""

import gzip

import numpy as np
import torch

from benchmarks.common import (
    compute_relative_error,
    format_duration,
    get_data_directory,
    print_header,
    print_row,
)
from benchmarks.speed.floor import TRANSFORMS_AND_FACTORS, floor
from benchmarks.speed.plain_solver import PlainSolver
from benchmarks.speed.timing import measure_cpu_seconds
from invscat import Physics
from invscat.problem.phantoms import Ball, create_austria_profile, rasterize_balls
from invscat.problem.presets import load_preset

ACCURACY = 1e-4


def digits(count, cells):
    """Return the first training digits, with ε from 2 to 2.5 as the digit protocol has it."""
    with gzip.open(get_data_directory() / "mnist" / "train-images-idx3-ubyte.gz") as file:
        pixels = np.frombuffer(file.read(16 + 784 * count), np.uint8, offset=16).reshape(count, 1, 28, 28)
    grey = torch.nn.functional.interpolate(torch.tensor(pixels[:, :, ::-1] / 255), cells, mode="bilinear")
    return [
        1 + (peak - 1) * image[0].numpy()
        for peak, image in zip(np.linspace(2, 2.5, count), grey, strict=True)
    ]


def cases():
    tm = load_preset("ring16")
    te = tm.replace(mode="te", transmitters={"ring": {"count": 16, "radius": 3.0}})
    volume = load_preset("sphere40").replace(
        transmitters={"kind": "plane", "ring": {"count": 6, "radius": 3.0}}
    )
    pair = [Ball((-0.4, 0.1, 0.0), 0.3, 2.0), Ball((0.35, -0.1, 0.2), 0.35, 2.0)]

    def scene(setup, cells, balls):
        return setup, [rasterize_balls(setup.domain.create_tiling_grid(cells), balls, samples=2)]

    yield "TM, 8 digits, 224²", tm, digits(8, 224)
    yield "TM, 8 digits, 64²", tm, digits(8, 64)
    yield "TM, Austria ε 2, 224²", *scene(tm, 224, create_austria_profile(2))
    yield "TM, Austria ε 5, 128²", *scene(tm, 128, create_austria_profile(5))
    yield "TM, ε 2 filling the domain, 151²", *scene(tm, 151, [Ball((0, 0), 2, 2)])
    yield "TE, 4 digits, 224²", te, digits(4, 224)
    yield "TE, Austria ε 2, 128²", *scene(te, 128, create_austria_profile(2))
    yield "TE, ε 2 filling the domain, 151²", *scene(te, 151, [Ball((0, 0), 2, 2)])
    yield "3D, sphere ε 2, 40³, 1 source", *scene(load_preset("sphere1"), 40, [Ball((0, 0, 0), 0.5, 2)])
    yield "3D, two spheres ε 2, 40³, 6 sources", *scene(volume, 40, pair)
    yield (
        "3D, ε 2 filling the domain, 40³, 1 source",
        *scene(load_preset("sphere1"), 40, [Ball((0, 0, 0), 2, 2)]),
    )


def compare(setup, image):
    """Return our seconds, their floor and our error, with defaults; and the plain solver's seconds."""
    cells = len(image)
    exact = Physics(setup, cells=cells, precision="double", tolerance=1e-7)(image)[0]
    physics = Physics(setup, cells=cells)
    plain, contrast = PlainSolver(physics.waves[0]), physics.backend.to_complex(image - 1)
    # The baseline gets the loosest tolerance that is accurate enough.
    for tolerance in (1e-3, 3e-4, 1e-4, 3e-5, 1e-5):
        if compute_relative_error(plain.scatter(contrast, tolerance), exact) <= ACCURACY:
            break
    return (
        measure_cpu_seconds(lambda: physics(image)),
        floor(lambda: physics(image), TRANSFORMS_AND_FACTORS),
        compute_relative_error(physics(image)[0], exact),
        measure_cpu_seconds(lambda: plain.scatter(contrast, tolerance), repeats=1),
    )


def main():
    print_header("Scene", "Time", "Over its floor", "Worst error", "Plain solver", "Ratio")
    for name, setup, images in cases():
        figures = np.array([compare(setup, image) for image in images])
        (ours, least, _, plain), error = figures.mean(axis=0), figures[:, 2].max()
        print_row(
            name,
            format_duration(ours),
            f"{ours / least:.1f}",
            f"{error:.0e}",
            format_duration(plain),
            f"{plain / ours:.1f}",
        )
