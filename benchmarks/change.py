"""A hemorrhage in a head, imaged as a change, and tanks whose water warmed after the empty scan.

The scans are those of $INVSCAT_DATA/rigs. docs/accuracy.md has the tables.
"""

import time
from dataclasses import replace

import numpy as np

import invscat
from benchmarks.common import get_data_directory, print_header, print_row

# In metres.
HEMORRHAGE_CENTER = (0.022, 0.025)
HEMORRHAGE_RADIUS = 0.01
# Each raw value of the head's files has noise of this fraction, and of this floor against the largest pair.
RELATIVE_NOISE = 0.003
RELATIVE_NOISE_FLOOR = 5e-5


def add_scan_noise(scan, seed):
    """Return a scan that differs from `scan` as much as a repeated one would, by √2 times a scan's noise."""
    amplitudes = np.abs(scan.values) * ~np.eye(scan.values.shape[-1], dtype=bool)
    levels = np.hypot(RELATIVE_NOISE * amplitudes, RELATIVE_NOISE_FLOOR * np.nanmax(amplitudes))
    errors = np.random.default_rng(seed).standard_normal((*amplitudes.shape, 2)).view(complex)[..., 0]
    return replace(scan, values=scan.values + levels * errors)


def compute_hemorrhage_metrics(result, true_change):
    """Return the strongest object's distance in metres from the hemorrhage, and its share of the change."""
    distances = np.hypot(result.x - HEMORRHAGE_CENTER[0], result.y[:, None] - HEMORRHAGE_CENTER[1])
    mean_change = result.images["permittivity_change"][distances < HEMORRHAGE_RADIUS].mean()
    offset = np.linalg.norm(np.subtract(result.objects[0].position, HEMORRHAGE_CENTER))
    return offset, mean_change / true_change


def compute_contrast_error(result, truth_path):
    """Return ‖ε - truth‖ / ‖truth - background‖ on the truth's cells, with the warmed water as background."""
    truth = np.load(truth_path)
    rows = np.abs(truth["y"][:, None] - result.y).argmin(axis=1)
    columns = np.abs(truth["x"][:, None] - result.x).argmin(axis=1)
    permittivity = truth["permittivity"]
    error = result.permittivity[np.ix_(rows, columns)] - permittivity
    return np.linalg.norm(error) / np.linalg.norm(permittivity - permittivity[0, 0])


def print_head_table(directory):
    healthy_path = directory / "healthy.s24p"
    healthy_truth = directory / "truth_healthy.npz"
    true_changes = (
        np.load(directory / "truth_haemorrhage_20mm.npz")["permittivity"]
        - np.load(healthy_truth)["permittivity"]
    )
    true_change = np.median(true_changes[true_changes != 0])
    setup = directory / "rig.toml"
    empty_path = directory / "empty.s24p"
    earlier_result = invscat.reconstruct(healthy_path, setup, reference=empty_path)
    routes = {
        "the true head": {"reference": healthy_path, "reference_object": healthy_truth},
        "the earlier image": {"reference": healthy_path, "reference_object": earlier_result},
        "`--subtract`": {"reference": empty_path, "subtract": healthy_path},
    }
    repeated_scan = add_scan_noise(invscat.read(healthy_path), seed=0)
    print_header("Against", "Position error", "Of the change", "Verdict", "CPU time", "Objects in a repeat")
    for label, options in routes.items():
        start = time.process_time()
        pipeline = invscat.Pipeline(setup, **options)
        result = pipeline(directory / "haemorrhage_20mm.s24p")
        seconds = time.process_time() - start
        offset, fraction = compute_hemorrhage_metrics(result, true_change)
        cells = (f"{1e3 * offset:.1f} mm", f"{fraction:.0%}", result.verdict, f"{seconds:.0f} s")
        print_row(label, *cells, len(pipeline(repeated_scan).objects))


def print_drift_table(rigs_directory):
    print_header("Scan", "Objects", "Contrast error", "Verdict", "Findings")
    for name in ("drift-2-kelvin", "drift-no-object"):
        directory = rigs_directory / name
        result = invscat.reconstruct(
            directory / "target.s16p", directory / "rig.toml", reference=directory / "empty.s16p"
        )
        error = f"{compute_contrast_error(result, directory / 'truth.npz'):.2f}" if result.objects else ""
        print_row(f"`{name}`", len(result.objects), error, result.verdict, " ".join(result.findings))


def main():
    rigs_directory = get_data_directory() / "rigs"
    print_drift_table(rigs_directory)
    print_head_table(rigs_directory / "head")


if __name__ == "__main__":
    main()
