"""Names for the types that many folders share."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Reals: TypeAlias = NDArray[np.floating]  # They are float32 or float64.
Integers: TypeAlias = NDArray[np.integer]
Mask: TypeAlias = NDArray[np.bool_]
Labels: TypeAlias = np.ndarray  # They are numbers, texts or booleans, as the user gave them.
Selection: TypeAlias = slice | list[int] | Integers | Mask  # It picks some rows.

# Whatever a user gives as rows: an array, a frame, dictionaries, a path or pictures. It is checked where it enters.
Given: TypeAlias = object

Keywords: TypeAlias = dict[str, Any]  # These are arguments by name, such as a layer's settings.
Record: TypeAlias = dict[str, Any]  # This is one epoch's line of a history.
Stored: TypeAlias = dict[str, Any]  # This is plain data for a file or a pickle.
