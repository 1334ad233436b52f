"""Calls of operators that differ only in which overload they mean, with PyTorch's answers."""

import torch
from torch.nn import functional

from models.support import write_answers

if __name__ == "__main__":
    torch.manual_seed(0)
    x, y, ids = torch.randn(2, 3), torch.randn(2, 3), torch.tensor([[5, -7, 2], [1, 9, 4]])
    values, indices = x.softmax(-1).topk(2)
    write_answers(
        "ops/calls",
        {
            "given": {"x": x, "y": y, "ids": ids},
            "top": [values, indices],
            "max of all": x.max(),
            "max along": list(x.max(1)),
            "max of two": x.max(y),
            "sum": x.sum(1, keepdim=True),
            "std": [x.std(1), x.std(False), x.std(dim=[0], correction=0)],
            "promotion": [ids + 1, ids + 0.5, ids / 2, ids.div(2, rounding_mode="floor"), 1 - x, x.bfloat16() * 3],
            "shapes": [x.reshape(3, 2), x.reshape(-1), x.permute(1, 0), x.unsqueeze(0).squeeze(0), x[:, 1:3]],
            "pieces": [list(x.split(2, 1)), list(x.split([1, 2], 1))],
            "joined": [torch.cat([x, y], 0), torch.stack([x, y], dim=2), functional.pad(x, [1, 0], value=9)],
            "made": [
                torch.zeros(2, 3, dtype=torch.float64),
                torch.ones(2, 1),
                torch.arange(3),
                torch.arange(0, 1, 0.25),
            ],
            "picked": [x.index_select(1, torch.tensor([2, 0])), x[torch.tensor([True, False])], x.where(x > 0, y)],
            "clamped": x.clamp(y.min(), 0.5),
            "argmax": x.bfloat16().neg().argmax(1),
        },
    )
