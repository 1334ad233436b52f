"""Arrays as NumPy saves them, for the command line's .npy reader."""

from pathlib import Path

import numpy as np
import torch

from models.support import write_answers

ARRAYS = {
    "float64": np.arange(6).reshape(2, 3) / 2,
    "float16": np.array([0.1, -2, 65504], dtype=np.float16),
    "big_endian": np.array([2**53 + 1, -(2**63)], dtype=">i8"),
    "big_endian_complex": np.array([1 + 2j, -3j], dtype=">c8"),
    "fortran": np.asfortranarray(np.arange(24, dtype=np.int16).reshape(2, 3, 4)),
    "scalar": np.array(True),
    "empty": np.zeros((0, 3), dtype=np.uint8),
}

if __name__ == "__main__":
    folder = Path(__file__).parent
    for name, array in ARRAYS.items():
        with (folder / f"{name}.npy").open("wb") as file:
            np.lib.format.write_array(file, array, version=(2, 0) if name == "float16" else None)
    np.save(folder / "text.npy", np.array(["a", "b"]))
    native = {name: array.astype(array.dtype.newbyteorder("="), order="C") for name, array in ARRAYS.items()}
    write_answers("cli/arrays", {name: torch.from_numpy(array) for name, array in native.items()})
