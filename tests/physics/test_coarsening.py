"""The two-grid preconditioner of a volume that is too large for a dense factorization."""

import torch

import invscat
from invscat.linalg.backend import Backend
from invscat.physics.lippmann_schwinger import LippmannSchwingerSystem
from invscat.physics.scattering_operators import ScatteringOperators


def test_filled_volume_is_solved_in_few_fine_iterations(monkeypatch):
    setup = invscat.load_setup("sphere1").replace(receivers={"ring": {"count": 2, "radius": 3}})
    grid = setup.domain.create_tiling_grid(32)
    operators = ScatteringOperators(setup, setup.get_media()[0], grid, Backend())
    green = operators.green
    random_values = torch.rand(1, 1, *grid.shape, generator=torch.Generator().manual_seed(0))
    contrast = Backend().to_complex(0.8 + 0.4 * random_values)
    incident = operators.transmitters.on_cells()[None]
    arguments = []
    apply_nonlocal = green.apply_nonlocal

    def record_product(currents):
        arguments.append(currents)
        return apply_nonlocal(currents)

    monkeypatch.setattr(green, "apply_nonlocal", record_product)
    currents = LippmannSchwingerSystem(green, contrast, 1, 1e-4).solve_currents(incident)
    # Without a preconditioner, it takes over 80.
    assert len(arguments) < 20
    assert (contrast * (incident + green(currents)) - currents).norm() < 2e-4 * (contrast * incident).norm()
