"""Exports small, randomly weighted versions of transformers' architectures, and records answers at three sizes."""

import warnings
from typing import Any

import torch
from torch import Tensor

from models.exported._archives import save_archive
from models.real._shared import OUTPUT
from models.real.architectures import AUDIO, ENCODER_DECODER, IMAGE, TEXT, Hidden, inputs_for
from models.support import Encoded, write_answers


def varies_in_length(tensor: Tensor) -> bool:
    return tensor.dim() == 2


def resized(inputs: dict[str, Tensor], rows: int, longer: int) -> dict[str, Tensor]:
    def resize(tensor: Tensor) -> Tensor:
        tensor = tensor[torch.arange(rows) % len(tensor)]
        return torch.cat([tensor[:, :longer], tensor], 1) if varies_in_length(tensor) else tensor

    return {name: resize(each) for name, each in inputs.items()}


def record(kind: str) -> list[dict[str, Any]]:
    model, inputs = Hidden(kind).eval().model, inputs_for(kind)
    inputs = {name: each.clone() for name, each in inputs.items()}
    auto = torch.export.Dim.AUTO
    dynamic = {name: {0: auto, 1: auto} if varies_in_length(each) else {0: auto} for name, each in inputs.items()}
    program = torch.export.export(model, (), inputs, dynamic_shapes=dynamic)
    save_archive({"model": program}, OUTPUT / "exported_architectures" / f"{kind}.pt2")
    calls = [inputs, resized(inputs, 1, 0), resized(inputs, 3, 3)]
    with torch.inference_mode():
        return [{"args": Encoded(each), "result": Encoded(model(**each))} for each in calls]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    torch.set_num_threads(1)
    write_answers(
        OUTPUT / "exported_architectures", {kind: record(kind) for kind in TEXT + ENCODER_DECODER + IMAGE + AUDIO}
    )
