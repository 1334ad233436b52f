"""Writes examples, with the eager model's answers, as lib/examples/stored.ts reads them."""

import base64
import dataclasses
import enum
import json
import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from .refusal import Refusal

EXAMPLES_FILE = "libtorch-node-examples.json"
EXAMPLES_VERSION = 1
KINDS = ("calls", "texts", "generations", "tasks")
MAX_SAFE_INTEGER = 2**53 - 1


def encode_tensor(tensor: Tensor) -> list[Any]:
    """In base64, which is exact and a third as long as decimals."""
    dense = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    flat = dense.detach().cpu().resolve_conj().flatten().clone(memory_format=torch.contiguous_format)
    # Not every environment has NumPy.
    data = bytearray(flat.nbytes)
    if data:
        torch.frombuffer(data, dtype=torch.uint8).copy_(flat.view(torch.uint8))
    return [str(flat.dtype).removeprefix("torch."), list(dense.shape), base64.b64encode(data).decode()]


def encode(value: Any) -> Any:
    """As JavaScript will have it, in JSON. An object whose one key begins with $ is a value that JSON lacks."""
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, Tensor):
        return {"$tensor": encode_tensor(value)}
    if isinstance(value, bytes):
        return {"$bytes": base64.b64encode(value).decode()}
    if isinstance(value, complex):
        return {"$complex": [encode(value.real), encode(value.imag)]}
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": json.dumps(value)}
    if isinstance(value, int) and abs(value) > MAX_SAFE_INTEGER:
        return {"$int": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Mapping):
        # A JavaScript object would put the keys that look like numbers first.
        if all(isinstance(key, str) and not key.startswith("$") and not key.isdigit() for key in value):
            return {key: encode(item) for key, item in value.items()}
        return {"$dict": [[encode(key), encode(item)] for key, item in value.items()]}
    if dataclasses.is_dataclass(value):
        return {each.name: encode(getattr(value, each.name)) for each in dataclasses.fields(value)}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return encode(dict(zip(value._fields, value)))
    if isinstance(value, list | tuple):
        return [encode(item) for item in value]
    known = "tensors, numbers, strings and None, in lists, tuples, dicts, NamedTuples and dataclasses"
    kind = f"{type(value).__module__}.{type(value).__name__}"
    raise Refusal(f"An argument or a result is a {kind}. A model can take and give {known}.")


def within(encoded: dict[str, Any], most_bytes: int) -> dict[str, Any]:
    """Keeps the smallest examples that fit, taking one of each kind in turn."""
    sizes = {kind: sorted((len(json.dumps(each)), index) for index, each in enumerate(encoded[kind])) for kind in KINDS}
    turns = sorted((turn, *each, kind) for kind in KINDS for turn, each in enumerate(sizes[kind]))
    kept = set()
    for _, size, index, kind in turns:
        if size <= most_bytes:
            most_bytes -= size
            kept.add((kind, index))
    lists = {kind: [each for index, each in enumerate(encoded[kind]) if (kind, index) in kept] for kind in KINDS}
    return {**encoded, **lists}
