"""A method of your own in a benchmark: one function from a measurement to an image.

The function's name labels its row. To add it to GenEISP's Table 2, call
`invscat.benchmark("table2", also=[born])`.
"""

import numpy as np

import invscat

# The Tikhonov weight, relative to the mean eigenvalue of A Aᴴ. Empirical: more blurs, less amplifies noise.
RELATIVE_WEIGHT = 0.3


def born(measurement: invscat.Measurement) -> np.ndarray:
    """Return the permittivity [y, x] under the Born approximation: the total field is the incident field.

    The fields are then linear in the contrast, d = A χ, with the Tikhonov solution χ = Aᴴ (A Aᴴ + λ I)⁻¹ d.
    """
    operators = invscat.Physics(measurement.setup).waves[0]
    # The field of each antenna on the cells, (antenna, cell).
    transmitter_fields = operators.transmitters.on_cells().flatten(1).numpy()
    receiver_fields = operators.receivers.on_cells().flatten(1).numpy()

    fields = measurement.scattered[0]
    transmitter_indices, receiver_indices = np.nonzero(np.isfinite(fields))
    measured_values = fields[transmitter_indices, receiver_indices]
    matrix = operators.coupling * transmitter_fields[transmitter_indices] * receiver_fields[receiver_indices]

    gram_matrix = matrix @ matrix.conj().T
    gram_matrix += RELATIVE_WEIGHT * gram_matrix.diagonal().mean() * np.eye(len(gram_matrix))
    contrast = matrix.conj().T @ np.linalg.solve(gram_matrix, measured_values)
    return 1 + contrast.real.clip(min=0).reshape(operators.grid.shape)


if __name__ == "__main__":
    methods = [born, "bp", "som", "cylinders"]
    rows = invscat.benchmark(
        "cylinders", methods, transmitters=[16], noise=[0.05], count=4, workers=1, output="table.md"
    )
    for row in rows:
        label = f"{row.method} (published)" if row.published else row.method
        print(f"{label}: {row.error:.4f}")
