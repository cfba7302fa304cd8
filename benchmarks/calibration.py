"""A measured tank, and simulated rigs with and without errors, imaged with no option but their scans.

The scans are those of $INVSCAT_DATA/osmi and $INVSCAT_DATA/rigs. docs/accuracy.md has the tables.
"""

import math
import time

import invscat
from benchmarks.change import compute_contrast_error
from benchmarks.common import get_data_directory, print_header, print_row, print_selected_tables
from tests.rigs import ROD

# In metres, by the word in a scan's name. The authors give none: these are from fits of an exact series.
OBJECT_POSITIONS = {"center": (-0.002, 0.002), "pos_1": (0.022, -0.021), "pos_2": (-0.024, 0.025)}
# Each simulated rig, and whether its rod is given as the known object.
SIMULATED_RIGS = (
    ("tank-wall-and-rods", True),
    ("tank-wall-and-rods", False),
    ("chamber-control", False),
    ("forearm", False),
    ("breast", False),
)


def reconstruct_scan(scan_path, reference_path, **options):
    """Return the result of a scan with the setup beside it, and the processor time as text."""
    start = time.process_time()
    result = invscat.reconstruct(
        scan_path, scan_path.parent / "rig.toml", reference=reference_path, **options
    )
    return result, f"{time.process_time() - start:.1f} s"


def describe_objects(result, positions):
    """Return the position error and the permittivity of the object nearest to each of the `positions`."""
    if not result.objects or not positions:
        return "", ""
    nearest = [min(result.objects, key=lambda item: math.dist(item.position, point)) for point in positions]
    errors = (math.dist(item.position, point) for item, point in zip(nearest, positions, strict=True))
    return (
        ", ".join(f"{1e3 * error:.1f}" for error in errors),
        ", ".join(f"{item.permittivity:.1f}" for item in nearest),
    )


def print_measured_table():
    """Image each scan against the latest empty scan before it."""
    paths = sorted(
        (get_data_directory() / "osmi").glob("*.s12p"), key=lambda path: int(path.name.split("_")[1])
    )
    print_header(
        "Scan", "Objects (true)", "Off by, mm", "ε", "Misfit (expected)", "Verdict", "Processor time"
    )
    reference_path = paths[0]
    for path in paths[1:]:
        result, duration = reconstruct_scan(path, reference_path)
        positions = [position for word, position in OBJECT_POSITIONS.items() if word in path.name]
        print_row(
            f"`{path.stem}`",
            f"{len(result.objects)} ({len(positions)})",
            *describe_objects(result, positions),
            f"{result.misfit:.0%} ({result.expected_misfit:.0%})",
            result.verdict,
            duration,
        )
        if "background" in path.name:
            reference_path = path


def print_simulated_table():
    print_header("Rig", "Contrast error", "Misfit (expected)", "Verdict", "Processor time")
    for name, uses_rod in SIMULATED_RIGS:
        directory = get_data_directory() / "rigs" / name
        (scan_path,) = directory.glob("target.*")
        options = {"known": scan_path.with_stem("rod"), "known_object": ROD} if uses_rod else {}
        result, duration = reconstruct_scan(scan_path, scan_path.with_stem("empty"), **options)
        print_row(
            f"`{name}`, with `--known`" if uses_rod else f"`{name}`",
            f"{compute_contrast_error(result, directory / 'truth.npz'):.2f}",
            f"{result.misfit:.1%} ({result.expected_misfit:.1%})",
            result.verdict,
            duration,
        )


if __name__ == "__main__":
    print_selected_tables({"measured": print_measured_table, "simulated": print_simulated_table})
