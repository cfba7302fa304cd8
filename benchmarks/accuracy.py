"""The forward solver's error against exact series solutions, and against Wei and Chen's fields."""

from benchmarks.common import get_data_directory, print_header, print_row
from tests.references import (
    compute_anisotropic_error,
    compute_default_simulation_error,
    compute_series_error,
    compute_wei_chen_errors,
)

# Label, mode, permittivity and cell counts along a side.
ISOTROPIC_CASES = [
    ("TM cylinder, ε 2", "tm", 2, (32, 64, 128, 256)),
    ("TM cylinder, ε 3 + 1i", "tm", 3 + 1j, (32, 64, 128, 256)),
    ("TE cylinder, ε 2", "te", 2, (32, 64, 128, 256)),
    ("TE cylinder, ε 3 + 1i", "te", 3 + 1j, (32, 64, 128, 256)),
    ("Sphere, ε 2", "3d", 2, (25, 40, 64)),
]
ANISOTROPIC_PERMITTIVITIES = [(2.5, 1.3), (1, 2)]
ANISOTROPIC_CELL_COUNTS = (48, 96, 192, 384)
WEI_CHEN_SCENE_COUNT = 500
# Each mode's permittivities, cell counts across the ball, and size parameters |√ε| k radius. Every size
# but the first lies near a resonance of high permittivities.
HIGH_CONTRAST_CASES = [
    ("te", (4, 10, 20 + 0.2j, 80 + 4j, 80), (32, 64, 128), (1, 2.3, 3.75)),
    ("3d", (4, 20 + 0.2j, 80 + 4j), (24, 48), (1.5, 3.05)),
]


def print_high_contrast_errors():
    """Print the errors of `simulate` with its defaults, for area-averaged rods and spheres."""
    for mode, permittivities, cell_counts, size_parameters in HIGH_CONTRAST_CASES:
        print_header(f"{mode}, sizes {size_parameters}", *(f"{count} cells" for count in cell_counts))
        for permittivity in permittivities:
            columns = []
            for count in cell_counts:
                errors = [
                    compute_default_simulation_error(mode, permittivity, size, count)
                    for size in size_parameters
                ]
                columns.append(", ".join(f"{error:.1%}" for error in errors))
            print_row(f"ε {permittivity}", *columns)


def format_errors(errors_by_cell_count):
    return ", ".join(f"{cell_count}: {error:.2%}" for cell_count, error in errors_by_cell_count.items())


def main():
    print_header("Scene", "Error of the scattered field, by cells a side")
    for label, mode, permittivity, cell_counts in ISOTROPIC_CASES:
        errors = {count: compute_series_error(mode, permittivity, count) for count in cell_counts}
        print_row(label, format_errors(errors))
    for components in ANISOTROPIC_PERMITTIVITIES:
        errors = {count: compute_anisotropic_error(components, count) for count in ANISOTROPIC_CELL_COUNTS}
        print_row(f"TE cylinder, ε_x {components[0]} and ε_y {components[1]}", format_errors(errors))
    path = get_data_directory() / "wei-chen" / "Forward_Circ1.mat"
    scene_errors = compute_wei_chen_errors(path, WEI_CHEN_SCENE_COUNT)
    print_row(
        f"Wei and Chen, {WEI_CHEN_SCENE_COUNT} scenes",
        f"mean {scene_errors.mean():.2%}, worst {scene_errors.max():.2%}",
    )
    print_high_contrast_errors()


if __name__ == "__main__":
    main()
