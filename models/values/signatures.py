"""Whole models with the signatures that people's models have."""

import torch
from torch import Tensor

from models.support import case, save, write_answers


class Recurrent(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = torch.nn.Embedding(10, 3)
        self.lstm = torch.nn.LSTM(3, 4, batch_first=True)

    def forward(self, ids: Tensor, gain: Tensor, hidden: tuple[Tensor, Tensor]) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        out, state = self.lstm(self.embedding(ids) * gain, hidden)
        return out, state


class Ranker(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.users = torch.nn.Embedding(10, 4)
        self.dense = torch.nn.Linear(3, 4)
        self.head = torch.nn.Linear(4, 2)

    def forward(self, features: dict[str, Tensor]) -> dict[str, Tensor]:
        hidden = torch.relu(self.users(features["user"]) + self.dense(features["dense"]))
        return {"logits": self.head(hidden), "hidden": hidden}


class Detector(torch.nn.Module):
    """Takes exactly one image, as Detectron2's scripted export does."""

    def forward(self, inputs: tuple[dict[str, Tensor]]) -> list[dict[str, Tensor]]:
        return [{"scores": item["image"].mean([1, 2]), "peak": item["image"].argmax()} for item in [inputs[0]]]


class Splitter(torch.nn.Module):
    def forward(self, lines: list[str]) -> list[str]:
        words: list[str] = []
        for line in lines:
            words += line.split(" ")
        return words


def features(rows: int) -> dict[str, Tensor]:
    return {"user": torch.randint(10, (rows,)), "dense": torch.randn(rows, 3)}


if __name__ == "__main__":
    torch.manual_seed(0)
    recurrent = save(Recurrent(), "values/recurrent")
    hidden = (torch.randn(1, 2, 4), torch.randn(1, 2, 4))
    write_answers("values/recurrent", {"two rows": case(recurrent, torch.randint(10, (2, 5)), torch.rand(3), hidden)})

    ranker = Ranker().eval()
    traced = torch.jit.trace(ranker, (features(2),), strict=False)
    for name, module in {"values/ranker": ranker, "values/ranker_traced": traced}.items():
        model = save(module, name)
        write_answers(name, {f"a batch of {rows}": case(model, features(rows)) for rows in (1, 2, 5)})

    detector = save(Detector(), "values/detector")
    write_answers("values/detector", {f"image {i}": case(detector, ({"image": torch.rand(3, 2, 4)},)) for i in (0, 1)})

    splitter = save(Splitter(), "values/splitter")
    write_answers("values/splitter", {"lines": case(splitter, ["naïve 模型", "😀"]), "no lines": case(splitter, [])})
