"""Size limits, above which input is rejected before any work starts.

They are policy: each is far above a real rig's needs, and bounds the memory or time that a typo can cost.
"""

from invscat.errors import InputError

MAX_CELLS = 2**22  # Of one grid: 2048² or 161³.
MAX_CELLS_PER_SIDE = 4096  # Resampling holds a dense matrix for each axis.
MAX_ANTENNAS = 2048  # Transmitters, and receivers likewise.
MAX_CANDIDATES = 256  # Transmitter positions that `design` selects from.
MAX_FREQUENCIES = 512  # Each has its own operators.
MAX_WAVELENGTHS = 200  # Across the domain: 2000 cells at ten per wavelength.
MAX_VALUES = 2**27  # Of one array: 2 GiB in complex128.
MAX_FIELD_VALUES = 2**28  # Of the fields in the cells: 2 GiB in complex64.
MAX_SCENES = 10**8  # Of one dataset.
MAX_STEPS = 10**6  # Iterations of one reconstruction.
MAX_TEXT_BYTES = 2**26  # 64 MiB.
MAX_TOUCHSTONE_BYTES = 2**28  # 256 MiB.
MAX_SWEEP_VALUES = 2**25  # Of one frequency sweep: 512 MiB in complex128.
MAX_SCAN_FILES = 2**16  # One file for each pair of 256 ports.
MAX_MESH_BYTES = 2**28  # 256 MiB.


def check_field_memory(value_count: int) -> None:
    """Raise `InputError` if `value_count` field values are too many to hold in memory at once."""
    remedy = "Use fewer cells, antennas or frequencies, or a smaller domain."
    check_limit(value_count, MAX_FIELD_VALUES, "field values to hold (antennas x components x cells)", remedy)


def check_limit(count: float, limit: int, quantity_name: str, remedy: str) -> None:
    """Raise `InputError` if `count` is above `limit` or is NaN."""
    if not count <= limit:
        raise InputError(f"too many {quantity_name}: {count:,.0f}, and the limit is {limit:,}. {remedy}")
