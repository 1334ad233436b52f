"""Models as a user writes them for `export FILE.py:FUNCTION`, and the files that its Python half makes of them."""

import argparse
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

Built = tuple[nn.Module, list[Any]]


@dataclass
class Ranking:
    scores: Tensor
    best: Tensor
    reasons: Tensor | None = None


class SlowTower(nn.Module):
    """Sorts far more than it uses, for `profile` to find."""

    def forward(self, x: Tensor) -> Tensor:
        return x + x[:, None].expand(-1, 2000, -1).flatten(1).sort(1)[0][:, :64]


class Ranker(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.items = nn.Embedding(50, 64)
        self.towers = nn.ModuleList([nn.Sequential(nn.Linear(64, 64), nn.ReLU()), SlowTower()])
        self.head = nn.Linear(67, 4)

    def forward(self, features: dict[str, Tensor], scale: int = 2) -> Ranking:
        x = self.items(features["history"]).mean(1)
        for tower in self.towers:
            x = tower(x)
        scores = self.head(torch.cat([x, features["dense"]], 1))
        return Ranking(scores * scale, scores.argmax(1))


def ranker() -> Built:
    torch.manual_seed(0)
    sizes = ((1, 5, 2), (3, 1, 3))
    return Ranker(), [
        ({"history": torch.randint(50, (rows, n)), "dense": torch.randn(rows, 3)}, k) for rows, n, k in sizes
    ]


class Baskets(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.items = nn.Embedding(50, 64)
        self.towers = nn.ModuleList([nn.Linear(64, 64), SlowTower()])

    def forward(self, baskets: list[Tensor], mode: str) -> dict[str, Tensor]:
        x = torch.stack([self.items(each).sum(0) for each in baskets])
        for tower in self.towers:
            x = tower(x)
        return {mode: x.amax(1) if mode == "max" else x.mean(1)}


def baskets() -> Built:
    torch.manual_seed(0)
    return Baskets(), [
        ([torch.tensor([1, 2]), torch.tensor([3])], "max"),
        {"baskets": [torch.tensor([4, 5, 6])], "mode": "mean"},
    ]


class Lower(nn.Module):
    def forward(self, texts: list[str]) -> list[str]:
        return [text.lower() for text in texts]


def lower() -> Built:
    return Lower(), [["Inn", "B&B"], ["HÔTEL"]]


def lower_ascii() -> Built:
    return Lower(), [["Inn", "B&B"], ["HOTEL"]]


class Total(nn.Module):
    total: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("total", torch.ones(2))

    def forward(self, rows: Tensor) -> Tensor:
        return self.total.add_(rows.sum(0)).clone()


def total() -> Built:
    return Total(), [torch.ones(2, 2), torch.ones(3, 2)]


class Oddities(nn.Module):
    """Takes and gives each kind of value that JSON lacks."""

    def forward(self, counts: dict[int, float], big: int, x: Tensor) -> tuple[dict[int, float], int, dict[str, Tensor]]:
        return counts, big + 1, {"$tensor": x.to(torch.bfloat16), "7": x / 0, "none": x[:0] > 0}


def oddities() -> Built:
    return Oddities(), [({2: float("nan"), 1: float("-inf")}, 2**60, torch.tensor([0.0, 1.5])), ({}, 1, torch.ones(1))]


class Noise(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x + torch.randn_like(x)


def noise() -> Built:
    torch.manual_seed(0)
    return Noise(), [torch.ones(2), torch.ones(3)]


if __name__ == "__main__":
    from models.support import MODELS, write_archive
    from python.exporter.own import export_own

    for name in ("ranker", "baskets", "lower", "lower_ascii", "total", "oddities", "noise"):
        with tempfile.TemporaryDirectory() as folder:
            options = {"quantize": None, "no_examples": False, "verbose": False, "first_way": 0}
            export_own(argparse.Namespace(file=Path(__file__), builder=name, folder=Path(folder), **options))
            with zipfile.ZipFile(Path(folder, "model.pt2")) as made:
                kept = [each for each in made.namelist() if not each.endswith((".debug_pkl", "/serialization_id"))]
                write_archive({each: made.read(each) for each in kept}, MODELS / "own" / f"{name}.pt2")
