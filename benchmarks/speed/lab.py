"""Times of a lab's jobs on an analyser's raw scans: reading, plotting, calibrating and imaging them."""

import contextlib
from pathlib import Path

import numpy as np

import invscat
from benchmarks.common import print_header, print_row
from benchmarks.speed.timing import format_job_times, measure_cpu_seconds
from tests.rigs import Tank, write_setup, write_touchstone

TANKS = {
    "9 ports, 21 frequencies": Tank(
        ports=9, side=0.09, permittivity=14.0, frequencies=tuple(np.linspace(0.6e9, 1.2e9, 21).tolist())
    ),
    "23 ports, 401 frequencies": Tank(
        ports=23,
        radius=0.13,
        side=0.15,
        permittivity=14.0,
        frequencies=tuple(np.linspace(0.6e9, 2.2e9, 401).tolist()),
    ),
}
TARGET = {"x": 0.013, "y": -0.017, "radius": 0.016, "permittivity": 7.0, "conductivity": 0.1}
DIRECTIVITY = 0.4 + 0.3j
# The gap between the ring and a metal wall, in metres.
WALL_GAP = 0.02
IMAGED_FREQUENCY_COUNT = 5


def write_tables(frequencies, matrices):
    """Write S[frequency, receiver, transmitter] as an analyser's CSV, a long table and a channel matrix."""
    receivers, transmitters = 1 + np.indices(matrices.shape[1:]).reshape(2, -1)
    rows = np.ascontiguousarray(matrices).reshape(len(matrices), -1).view(float)
    names = (
        f"S{i}_{j}_{part}" for i, j in zip(receivers, transmitters, strict=True) for part in ("Real", "Imag")
    )
    header = ",".join(["Freq(Hz)", *names])
    np.savetxt("analyser.csv", np.c_[frequencies, rows], "%.9g", ",", header=header, comments="")
    indices = np.broadcast_arrays(np.array(frequencies)[:, None], transmitters, receivers)
    long_rows = np.c_[np.reshape(indices, (3, -1)).T, rows.reshape(-1, 2)]
    np.savetxt("table.csv", long_rows, "%.9g", ",", header="frequency,tx,rx,real,imag", comments="")
    np.savetxt("matrix.csv", rows, ",".join(["%.9g%+.9gi"] * len(receivers)))
    np.savetxt("frequencies.csv", frequencies)
    np.savetxt("channel_names.csv", np.c_[transmitters, receivers], "%d", ",")


def prepare_jobs(tank):
    """Write the tank's files, and return each job's command line."""
    suffix = f".s{tank.ports}p"
    matrices = tank.compute_s_matrices(TARGET, seed=0)
    scan = write_touchstone(Path("scan" + suffix), tank.frequencies, matrices)
    write_tables(tank.frequencies, matrices)
    empty = tank.write_scan(Path("empty" + suffix), seed=1)
    earlier = tank.write_scan(Path("earlier" + suffix), TARGET | {"permittivity": 8.0}, seed=2)
    directive_tank = tank.with_changes(directivity=DIRECTIVITY)
    directive_scan = directive_tank.write_scan(Path("directive" + suffix), TARGET, seed=3)
    directive_empty = directive_tank.write_scan(Path("directive-empty" + suffix), seed=4)
    step = (len(tank.frequencies) - 1) // (IMAGED_FREQUENCY_COUNT - 1)
    config = tank.to_config(frequencies=list(tank.frequencies[::step]))
    write_setup(Path("rig.toml"), config)
    wall = {"boundary": "circle", "position": tank.radius + WALL_GAP, "outside": "metal"}
    ground = {"boundary": "plane", "position": tank.radius + WALL_GAP, "outside": {"permittivity": 1.0}}
    for name, environment in {"unbounded": None, "wall": wall, "ground": ground}.items():
        write_simulation(f"{name}.h5", invscat.load_setup(config | {"environment": environment}))
    rig = f"--setup rig.toml --reference {empty}"
    return {
        "`info` of a Touchstone file": f"info {scan}",
        "`info` of an analyser's CSV": "info analyser.csv",
        "`info` of a long table": "info table.csv",
        "`info` of a channel matrix": "info matrix.csv",
        "`init`": f"init {scan} --ring-radius {tank.radius} --permittivity {tank.permittivity} "
        "-o first.toml --overwrite",
        "`plot` of a raw scan": f"plot {scan} --reference {empty} -o scan.png",
        "`info` with a reference": f"info {scan} {rig}",
        "`calibrate`": f"calibrate {scan} {rig} -o calibrated.h5",
        "`calibrate` by symmetry": f"calibrate {directive_scan} --setup rig.toml "
        f"--reference {directive_empty} -o symmetric.h5",
        "`das`": f"reconstruct {scan} {rig} --method das -o das.h5",
        "`dmas --subtract mean`": f"reconstruct {scan} --setup rig.toml --subtract mean "
        "--method dmas -o dmas.h5",
        "`reconstruct` a scan": f"reconstruct {scan} {rig} -o image.h5",
        "`reconstruct --subtract`": f"reconstruct {scan} {rig} --subtract {earlier} -o change.h5",
        "`reconstruct`, unbounded": "reconstruct unbounded.h5 -o unbounded-image.h5",
        "`reconstruct`, within a metal wall": "reconstruct wall.h5 -o wall-image.h5",
        "`reconstruct`, under ground": "reconstruct ground.h5 -o ground-image.h5",
        "`plot` of a result": "plot image.h5 -o picture.png",
        "`plot` to HTML": "plot image.h5 -o report.html",
    }


def write_simulation(path, setup):
    """Write the target's noisy fields in the setup's environment."""
    grid = setup.domain.create_tiling_grid(101)
    x, y = grid.get_coordinates()
    is_inside = np.hypot(x - TARGET["x"], y - TARGET["y"]) < TARGET["radius"]
    scene = np.where(is_inside, TARGET["permittivity"], setup.background.permittivity)
    invscat.write(invscat.simulate(scene, setup, noise=0.03), path)


def main():
    cells_by_label = {}
    for index, tank in enumerate(TANKS.values()):
        directory = Path(f"tank{index}")
        directory.mkdir()
        with contextlib.chdir(directory):
            jobs = prepare_jobs(tank)
            floor = measure_cpu_seconds(lambda: np.loadtxt("analyser.csv", delimiter=",", skiprows=1))
            cells_by_label.setdefault("Floor: `numpy.loadtxt` of the CSV", []).append(f"{floor:.2g}")
            for label, command_line in jobs.items():
                cells_by_label.setdefault(label, []).append(format_job_times(command_line))
    print_header("Job", *TANKS)
    for label, cells in cells_by_label.items():
        print_row(label, *cells)
