"""Saves models without traces of the machine, and PyTorch's answers in the form test/helpers reads."""

import copy
import dataclasses
import enum
import io
import json
import math
import warnings
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

# PyTorch 2.16 has these only under their private names.
from torch.jit._script import script
from torch.jit._serialization import load
from torch.jit._serialization import save as save_script

MODELS = Path(__file__).parent
MAX_SAFE_INTEGER = 2**53 - 1

warnings.filterwarnings("ignore", message=r".*torch\.jit\.\w+.* is deprecated")


def records_of(module: Any, extra_files: Mapping[str, str | bytes] | None = None) -> dict[str, bytes]:
    """The records of a module's archive, less those that hold this machine's paths or differ from run to run."""
    saved = io.BytesIO()
    save_script(module, saved, _extra_files=dict(extra_files or {}))
    with zipfile.ZipFile(saved) as archive:
        names = [name for name in archive.namelist() if not name.endswith((".debug_pkl", "/serialization_id"))]
        return {name: archive.read(name) for name in names}


def write_archive(records: Mapping[str, bytes], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in records.items():
            compression = zipfile.ZIP_DEFLATED if name.endswith(".py") else zipfile.ZIP_STORED
            archive.writestr(zipfile.ZipInfo(name), content, compression)


def save(module: Any, name: str | Path, extra_files: Mapping[str, str | bytes] | None = None) -> Any:
    """Writes models/NAME.pt, scripting the module if it is plain, and returns the module as read from that file."""
    path = MODELS / f"{name}.pt"
    scripted = module if isinstance(module, torch.jit.ScriptModule) else script(module)
    write_archive(records_of(scripted, extra_files), path)
    return load(path).eval()


def case(module: Any, *args: Any, method: str = "forward") -> dict[str, Any]:
    """One call and PyTorch's answer. The model gets a copy of the arguments, since it may write to them."""
    target = module
    for step in method.split("."):
        target = getattr(target, step)
    # Calling the module itself is what runs its hooks.
    result = (module if method == "forward" else target)(*copy.deepcopy(args))
    # Encoded now, because a later call may write to the result.
    return {"method": method, "args": Encoded(args), "result": Encoded(result)}


def write_answers(name: str | Path, answers: Mapping[str, Any]) -> None:
    """Writes models/NAME.json, one entry to a line."""
    lines = [f"  {json.dumps(key)}: {json.dumps(encode(value), allow_nan=False)}" for key, value in answers.items()]
    (MODELS / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


class Encoded:
    """A value as it was when this was made."""

    def __init__(self, value: Any) -> None:
        self.json = encode(value)


def encode(value: Any) -> Any:
    """The JavaScript value that stands for a Python one, as JSON. What JSON lacks goes under a key starting with $."""
    match value:
        case Encoded():
            return value.json
        case enum.Enum():
            return value.name
        case None | bool() | str():
            return value
        case int():
            return value if abs(value) <= MAX_SAFE_INTEGER else {"$bigint": str(value)}
        case float():
            return value if math.isfinite(value) else {"$number": json.dumps(value)}
        case complex():
            return {"re": encode(value.real), "im": encode(value.imag)}
        case bytes():
            return {"$bytes": value.hex()}
        case torch.device():
            return str(value)
        case torch.Tensor():
            return encode_tensor(value)
        case tuple() if hasattr(value, "_asdict"):
            return encode(value._asdict())
        case _ if dataclasses.is_dataclass(value) and not isinstance(value, Mapping):
            return encode(vars(value))
        case list() | tuple():
            return [encode(item) for item in value]
        case Mapping() if not all(isinstance(key, str) for key in value):
            return {"$map": encode(list(value.items()))}
        case Mapping() if any(key.startswith("$") for key in value):
            return {"$object": encode(list(value.items()))}
        case Mapping():
            return {key: encode(item) for key, item in value.items()}
    raise TypeError(f"cannot encode a {type(value).__name__}")


def encode_tensor(value: torch.Tensor) -> dict[str, Any]:
    dense = value.detach().cpu()
    dense = dense.dequantize() if dense.is_quantized else dense.to_dense()
    flat = dense.resolve_conj().resolve_neg().flatten()
    if flat.is_complex():
        flat = torch.view_as_real(flat).flatten()
    # NumPy prints the shortest digits that give the same float32 back.
    items = [float(str(item)) for item in flat.numpy()] if flat.dtype == torch.float32 else flat.tolist()
    return {"$tensor": str(dense.dtype).removeprefix("torch."), "shape": list(dense.shape), "data": encode(items)}
