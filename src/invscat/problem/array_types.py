"""Type aliases of NumPy arrays, by element type. Docstrings give the shapes."""

import numpy as np
from numpy.typing import NDArray

type BoolArray = NDArray[np.bool]
type IntArray = NDArray[np.intp]
type FloatArray = NDArray[np.float64]
"""Real values. Arrays that come from single-precision tensors or files keep their 32 bits."""
type ComplexArray = NDArray[np.complex128]
"""Complex values, in double or single precision likewise."""
