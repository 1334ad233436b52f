"""Models for the device tests, with PyTorch's answers on the CPU."""

import torch
from torch import Tensor, nn

from models.support import case, save, write_answers


class Mlp(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 4))
        # A plain attribute, which Module.to leaves behind.
        self.shift = torch.rand(4)
        # Neither half type can hold this number.
        self.register_buffer("serial", torch.tensor([2**24 + 1]))

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x) + self.shift

    @torch.jit.export
    def twice(self, x: Tensor) -> Tensor:
        return self.forward(self.forward(x))

    @torch.jit.export
    def facts(self, x: Tensor) -> tuple[list[torch.device], list[int], Tensor]:
        tensors = [x, self.layers[0].weight, self.shift]
        return [each.device for each in tensors], [each.element_size() for each in tensors], self.serial

    @torch.jit.export
    def forked(self, x: Tensor) -> Tensor:
        return self.forward(torch.jit.wait(torch.jit.fork(self.forward, x)))

    @torch.jit.export
    def greedy(self, x: Tensor) -> Tensor:
        """Needs 64 TiB for more than four rows."""
        scratch = torch.empty(1 << 44 if x.size(0) > 4 else 1, device=x.device)
        return self.forward(x) + scratch[:1].zero_()


class Tools(nn.Module):
    def forward(self, features: dict[str, Tensor]) -> dict[str, Tensor]:
        return {name: value + value for name, value in features.items()}

    @torch.jit.export
    def echo(self, x: Tensor) -> Tensor:
        return x

    @torch.jit.export
    def views(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return x[:, 1], x.t()

    @torch.jit.export
    def overwrite(self, x: Tensor) -> Tensor:
        return x.add_(1)

    @torch.jit.export
    def row_sums(self, x: Tensor) -> Tensor:
        return x.sum(1)

    @torch.jit.export
    def count_up(self, x: Tensor, steps: int) -> Tensor:
        for _ in range(steps):
            x = x + 1
        return x

    @torch.jit.export
    def blank(self, like: Tensor, size: int) -> Tensor:
        return torch.empty(size, dtype=torch.uint8, device=like.device)

    @torch.jit.export
    def on_host(self, x: Tensor) -> Tensor:
        return x.to(torch.device("cpu"))

    @torch.jit.export
    def move(self, x: Tensor, device: torch.device) -> Tensor:
        return x.to(device)

    @torch.jit.export
    def mixed(self, x: Tensor) -> Tensor:
        return x + torch.ones(x.shape)

    @torch.jit.export
    def positive(self, x: Tensor) -> Tensor:
        assert bool((x > 0).all()), "not positive"
        return x


class Total(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("total", torch.zeros(2))

    def forward(self, x: Tensor) -> Tensor:
        return self.total.add_(x)


class NamesCuda(nn.Module):
    """The ways in which a script names the GPU that it was written for."""

    def __init__(self) -> None:
        super().__init__()
        self.device = torch.device("cuda:3")

    def forward(self, x: Tensor) -> Tensor:
        return x.cuda() + torch.ones(2, device=self.device) + torch.ones(2, device="cuda:3")


class Masked(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x * torch.arange(4, device=x.device) + torch.ones(4).to(x.device)


class Packed(nn.Module):
    """Packing takes its lengths on the CPU, wherever the data is."""

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        return nn.utils.rnn.pack_padded_sequence(x, lengths.cpu(), batch_first=True).data


class Counts(nn.Module):
    """Reads the stand-in accelerator's counters."""

    def forward(self, names: list[str]) -> dict[str, int]:
        return {name: torch.ops.stand_in.take_count(name) for name in names}


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.library.define("stand_in::take_count", "(str name) -> int")
    x = torch.rand(8, 4)
    padded = (torch.rand(2, 3, 2), torch.tensor([3, 1]))
    mlp = save(Mlp(), "gpu/mlp")
    lookup = save(nn.Embedding(4, 2), "gpu/lookup")
    answers = {
        "mlp": case(mlp, x),
        "twice": case(mlp, x, method="twice"),
        "lookup": case(lookup, torch.tensor([3, 0])),
        "masked": case(save(torch.jit.trace(Masked(), x), "gpu/masked"), x),
        "packed": case(save(torch.jit.trace(Packed(), padded), "gpu/packed"), *padded),
    }
    write_answers("gpu/answers", answers)
    save(Tools(), "gpu/tools")
    save(Total(), "gpu/total")
    save(NamesCuda(), "gpu/names_cuda")
    save(Counts(), "gpu/counts")
