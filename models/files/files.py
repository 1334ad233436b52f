"""Files that are not TorchScript models, and models from a machine unlike this one."""

import io
import struct
import zipfile
from collections.abc import Callable
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor

from models.support import MODELS, case, records_of, write_answers, write_archive

HERE = MODELS / "files"


class Shifted(torch.nn.Module):
    """Has tensors in each place a file can keep them: a parameter, a buffer and a plain attribute."""

    scale: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.linear = torch.nn.Linear(2, 2)
        self.register_buffer("scale", torch.tensor([2.0, 3.0]))
        self.shift = torch.tensor([0.5, -0.5])

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(x) * self.scale + self.shift + torch.ones(2, device=x.device)


def pickled(text: str) -> bytes:
    return b"X" + struct.pack("<I", len(text)) + text.encode()


def write_patched(module: Any, name: str, changes: dict[bytes, bytes]) -> None:
    records = records_of(module)
    for old, new in changes.items():
        holders = [key for key, content in records.items() if key.endswith((".pkl", ".py")) and old in content]
        assert holders, f"{old!r} is not in {name}"
        records |= {key: records[key].replace(old, new) for key in holders}
    write_archive(records, HERE / name)


def write_zip(write: Callable[[io.BytesIO], None], name: str) -> None:
    saved = io.BytesIO()
    write(saved)
    with zipfile.ZipFile(saved) as archive:
        kept = [key for key in archive.namelist() if not key.endswith("serialization_id")]
        write_archive({key: archive.read(key) for key in kept}, HERE / name)


def write_other_formats(module: torch.nn.Module, x: Tensor) -> None:
    write_zip(lambda file: torch.save(module.state_dict(), file), "checkpoint.bin")
    write_zip(lambda file: torch.save(module, file), "pickled_module.bin")
    torch.save({"epoch": 3}, HERE / "legacy_checkpoint.bin", _use_new_zipfile_serialization=False)
    save_file(module.state_dict(), HERE / "tensors_only.bin")
    torch.onnx.export(module, (x,), HERE / "interchange.bin", dynamo=False)


if __name__ == "__main__":
    torch.manual_seed(0)
    x = torch.randn(3, 2)
    write_other_formats(torch.nn.Linear(2, 2).eval(), x)

    # A file saved on a GPU differs from one saved on the CPU only in these strings.
    storages = {pickled("cpu"): pickled("cuda:0")}
    constants = {b'torch.device("cpu")': b'torch.device("cuda:0")'}
    shifted = Shifted().eval()
    scripted = torch.jit.script(shifted)
    write_patched(scripted, "saved_on_cuda.pt", storages)
    write_patched(torch.jit.freeze(scripted), "frozen_on_cuda.pt", storages)
    write_patched(torch.jit.trace(shifted, x), "traced_on_cuda.pt", storages | constants)
    write_patched(scripted, "unknown_operator.pt", {b"torch.mul(": b"ops.acme.blend("})
    write_answers("files/shifted", {"three rows": case(scripted, x)})
