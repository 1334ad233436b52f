"""Traces a two-tower recommender whose features are ragged lists of ids. Its weights are random."""

import torch
from torch import Tensor, nn

from models.real._shared import OUTPUT
from models.support import save, write_answers

USERS, ITEMS, TAGS, WIDTH = 1000, 5000, 50, 64


class Recommender(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.users = nn.Embedding(USERS, WIDTH)
        self.history = nn.EmbeddingBag(ITEMS, WIDTH, include_last_offset=True)
        self.tags = nn.EmbeddingBag(TAGS, WIDTH, mode="sum", include_last_offset=True)
        self.tower = nn.Sequential(nn.Linear(3 * WIDTH + 1, 256), nn.ReLU(), nn.Linear(256, WIDTH))
        self.catalogue = nn.Linear(WIDTH, ITEMS)

    def forward(self, features: dict[str, Tensor]) -> dict[str, Tensor]:
        parts = [
            self.users(features["user"]),
            self.history(features["history__values"], features["history__offsets"]),
            self.tags(features["tags__values"], features["tags__offsets"]),
            features["hour"].unsqueeze(1) / 24,
        ]
        scores, items = self.catalogue(self.tower(torch.cat(parts, 1))).topk(5)
        return {"items": items, "scores": scores}


def request(rows: int) -> dict[str, Tensor]:
    features = {"user": torch.randint(USERS, (rows,)), "hour": torch.rand(rows) * 24}
    for name, ids, longest in (("history", ITEMS, 20), ("tags", TAGS, 3)):
        offsets = nn.functional.pad(torch.randint(longest + 1, (rows,)).cumsum(0), (1, 0))
        features |= {f"{name}__values": torch.randint(ids, (int(offsets[-1]),)), f"{name}__offsets": offsets}
    return features


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    model = Recommender().eval()
    save(torch.jit.trace(model, (request(4),), strict=False), OUTPUT / "recommender")
    requests = [request(1 + i % 3) for i in range(48)]
    write_answers(OUTPUT / "recommender", {"singles": [{"args": [one], "result": model(one)} for one in requests]})
