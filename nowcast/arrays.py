"""Array types. Shapes run (time, row, col): the oldest hour first, row 0 south, column 0 west.

NaN means missing.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
