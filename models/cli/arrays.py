"""Arrays as NumPy and safetensors save them, for the command line's readers."""

import json
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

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

    np.savez(folder / "all.npz", **ARRAYS)
    stored = {name: torch.from_numpy(array) for name, array in native.items()}
    save_file(stored, folder / "all.safetensors", metadata={"format": "pt"})

    # A request of models/values/ranker_traced, in number types other than the model's.
    case = json.loads((folder.parent / "values" / "ranker_traced.json").read_text())["a batch of 5"]
    user, dense = (
        np.array(each["data"]).reshape(each["shape"]) for each in map(case["args"][0].get, ("user", "dense"))
    )
    np.save(folder / "user.npy", user.astype(np.uint8))
    np.save(folder / "dense.npy", dense)
    np.savez_compressed(folder / "ranker.npz", dense=dense, user=user.astype(np.float64))
    save_file({"user": torch.tensor(user).int(), "dense": torch.tensor(dense)}, folder / "ranker.safetensors")
