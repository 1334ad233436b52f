"""Methods that read another caller's data when calls are joined, with what PyTorch gives each caller alone."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.support import Encoded, case, save, write_answers


class Neighbours(nn.Module):
    """Each method ends in one layer, so that the callers have something to share."""

    def __init__(self) -> None:
        super().__init__()
        self.layer = nn.Linear(1, 2)

    def finish(self, values: Tensor) -> Tensor:
        result: Tensor = self.layer(values.unsqueeze(-1))
        return result

    @torch.jit.export
    def at_positions(self, states: Tensor, positions: Tensor) -> Tensor:
        starts = torch.arange(states.size(0)).unsqueeze(1) * states.size(1)
        return self.finish(states.flatten().index_select(0, (starts + positions).flatten()))

    @torch.jit.export
    def last_id(self, ids: Tensor) -> Tensor:
        ends = torch.arange(ids.size(0)) * ids.size(1) + ids.ne(0).sum(1)
        return self.finish(ids.flatten()[ends - 1].float())

    @torch.jit.export
    def bag_sums(self, features: dict[str, Tensor]) -> Tensor:
        values, offsets = features["prices__values"], features["prices__offsets"]
        owners = torch.bucketize(torch.arange(len(values)), offsets[1:], right=True)
        return self.finish(F.one_hot(owners, len(offsets) - 1).float().t() @ values)

    @torch.jit.export
    def running_sums(self, x: Tensor) -> Tensor:
        return self.finish(x.t().cumsum(0).reshape(x.shape))

    @torch.jit.export
    def crossed(self, a: Tensor, b: Tensor) -> Tensor:
        # Without an axis, this takes the first whose size is three.
        return self.finish(torch.cross(a, b))

    @torch.jit.export
    def own_table(self, table: Tensor, ids: Tensor) -> Tensor:
        return self.finish(F.embedding(ids, table))

    @torch.jit.export
    def own_rows(self, table: Tensor, ids: Tensor) -> Tensor:
        return self.finish(table[ids] + table.gather(0, ids.unsqueeze(1)))

    @torch.jit.export
    def noisy(self, x: Tensor) -> Tensor:
        return self.finish(x + torch.rand_like(x)) + torch.randn(2)

    @torch.jit.export
    def repeated(self, x: Tensor, times: int) -> Tensor:
        for _ in range(times):
            x = self.finish(x).tanh().sum(-1)
        return x

    @torch.jit.export
    def inflated(self, x: Tensor, size: int) -> Tensor:
        return self.finish(x.expand(size) * 2).amax(0)


def requests() -> dict[str, list[tuple[Any, ...]]]:
    """The second caller of each method is the one at risk."""
    tensor = torch.tensor
    states = [tensor([[10.0 * caller + at for at in range(4)]]) for caller in range(3)]
    tables = [torch.full((2, 1), caller + 1.0) for caller in range(3)]
    prices = [[math.nan, 5.0], [2.0, 3.0], [math.inf, 1.0]]
    return {
        "at_positions": [(each, tensor([[1, last]])) for each, last in zip(states, [3, 4, 0], strict=True)],
        "last_id": [(tensor([ids]),) for ids in ([5, 6, 41], [0, 0, 0], [8, 9, 0])],
        "bag_sums": [({"prices__values": tensor(each), "prices__offsets": tensor([0, 2])},) for each in prices],
        "running_sums": [(each,) for each in states],
        "crossed": [(torch.rand(1, 3), torch.rand(1, 3)) for _ in range(3)],
        "own_table": [(each, tensor([index])) for each, index in zip(tables, [1, 2, 0], strict=True)],
        "own_rows": [(each, tensor([index])) for each, index in zip(tables, [1, 2, 0], strict=True)],
    }


def outcome(model: Any, method: str, args: tuple[Any, ...]) -> dict[str, Any]:
    try:
        return case(model, *args, method=method)
    except (IndexError, RuntimeError) as error:
        return {"args": Encoded(args), "error": str(error).strip().splitlines()[-1].removeprefix("RuntimeError: ")}


def seeded(model: Any, seed: int) -> dict[str, Any]:
    torch.manual_seed(seed)
    return {"seed": seed, **case(model, torch.ones(1, 3), method="noisy")}


if __name__ == "__main__":
    torch.manual_seed(0)
    model = save(Neighbours(), "batching/neighbours")
    answers = {name: [outcome(model, name, args) for args in calls] for name, calls in requests().items()}
    write_answers("batching/neighbours", {**answers, "noisy": [seeded(model, seed) for seed in (7, 8, 7, 9)]})
