"""Models that test what surrounds a call: submodules, attributes, precision, gradients and failures."""

import torch
from torch import Tensor
from torch.jit import export

from models.support import case, save, write_answers


class Encoder(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.ReLU())
        self.width = 4

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x)

    @export
    def pooled(self, x: Tensor, scale: float = 2.0) -> Tensor:
        return self.forward(x).mean(1) * scale


class Classifier(torch.nn.Module):
    threshold: float | None

    def __init__(self) -> None:
        super().__init__()
        self.encoder = Encoder()
        self.head = torch.nn.Linear(4, 2)
        self.labels = ["cat", "dog"]
        self.vocabulary = {"a": 1, "b": 2}
        self.threshold = None

    def forward(self, x: Tensor) -> tuple[Tensor, dict[str, Tensor], list[Tensor]]:
        hidden = self.encoder(x)
        logits = self.head(hidden)
        return logits, {"hidden": hidden, "odd key": hidden.sum(1)}, [logits.argmax(1), logits.softmax(1)]

    @export
    def weight(self) -> Tensor:
        return self.head.weight


class Convolutional(torch.nn.Module):
    """Freezing folds the batch norm into the convolution, which changes the rounding."""

    def __init__(self) -> None:
        super().__init__()
        norm = torch.nn.BatchNorm2d(4)
        self.layers = torch.nn.Sequential(torch.nn.Conv2d(2, 4, 1), norm, torch.nn.Dropout(), torch.nn.ReLU())
        self.layers(torch.randn(8, 2, 3, 3) * 3 + 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x)


class Lookup(torch.nn.Module):
    """Holds ids that half precision cannot, and a float tensor that is neither a parameter nor a buffer."""

    ids: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.linear = torch.nn.Linear(2, 2)
        self.register_buffer("ids", torch.tensor([2049, 70001, 2**40 + 1]))
        self.rotation = torch.tensor([[0.0, 1.0], [-1.0, 0.0]])

    def forward(self, x: Tensor, index: Tensor) -> tuple[Tensor, Tensor, int]:
        y = self.linear(x) @ self.rotation
        return y, self.ids[index], y.element_size()


class Forces(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.energy = torch.nn.Linear(3, 1)

    def forward(self, positions: Tensor) -> Tensor:
        positions.requires_grad_(True)
        gradient = torch.autograd.grad([self.energy(positions).pow(2).sum()], [positions])[0]
        assert gradient is not None
        return -gradient


class Failing(torch.nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        assert bool((x >= 0).all()), "x must not be negative"
        return x.sqrt()

    @export
    def throw(self, message: str) -> None:
        raise ValueError(message)

    @export
    def multiply(self, a: Tensor, b: Tensor) -> Tensor:
        return a @ b

    @export
    def pick(self, items: list[int], index: int, table: dict[str, int], key: str) -> int:
        return items[index] // table[key]

    @export
    def allocate(self, count: int) -> Tensor:
        return torch.empty(count, dtype=torch.uint8)


class Busy(torch.nn.Module):
    """Takes as long as it is told to, on one thread, so that a crowded machine slows it only in proportion."""

    def forward(self, x: Tensor, rounds: int) -> Tensor:
        work = torch.eye(16)
        for _ in range(50 * rounds):
            work = work @ work
        return x * work[0, 0]


if __name__ == "__main__":
    torch.manual_seed(0)
    x = torch.randn(2, 3)
    extra: dict[str, str | bytes] = {"config.json": '{"name": "é"}', "blob": b"\x00\xff\x01", "empty": ""}
    model = save(Classifier(), "modules/classifier", extra)
    methods = ["forward", "weight", "encoder.forward", "encoder.pooled", "encoder.layers.0.forward"]
    write_answers("modules/classifier", {m: case(model, *([] if m == "weight" else [x]), method=m) for m in methods})

    image = torch.randn(2, 2, 3, 3)
    training = Convolutional().train()
    write_answers("modules/training", {"eval": case(save(training, "modules/training"), image)})
    save(torch.jit.trace(training, image, check_trace=False), "modules/traced_training")
    frozen = torch.jit.freeze(torch.jit.script(training.eval()))
    write_answers("modules/frozen", {"eval": case(save(frozen, "modules/frozen"), image)})

    lookup = save(Lookup(), "modules/lookup")
    write_answers("modules/lookup", {"float32": case(lookup, torch.randn(2, 2), torch.tensor([2, 1, 0]))})
    write_answers("modules/forces", {"two atoms": case(save(Forces(), "modules/forces"), x)})
    save(Failing(), "modules/failing")
    save(Busy(), "modules/busy")
