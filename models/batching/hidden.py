"""Models whose results hide that their rows meet, and some that only look as if they did."""

import torch
from torch import Tensor, nn
from torch.ao import quantization

from models.support import save


class Hidden(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(50, 8, padding_idx=0)
        self.window = nn.Conv1d(8, 6, 2)
        self.classes = nn.Linear(8, 4)
        self.int8 = quantization.quantize_dynamic(nn.Sequential(nn.Linear(8, 32), nn.Tanh(), nn.Linear(32, 7)))
        self.cell = nn.Linear(8, 8)

    @torch.jit.export
    def int8_label(self, ids: Tensor) -> Tensor:
        scores: Tensor = self.int8(self.words(ids).sum(1))
        return scores.argmax(1)

    @torch.jit.export
    def floored(self, power: Tensor) -> Tensor:
        level = power.clamp_min(1e-12).log()
        return level.clamp_min(level.amax([0, 1]) - 18)

    @torch.jit.export
    def until_all_end(self, x: Tensor) -> Tensor:
        ended = torch.zeros(x.size(0), dtype=torch.bool)
        steps = torch.full([x.size(0), 10], -1)
        step = 0
        while step < 10 and not bool(ended.all()):
            x = torch.sin(4 * self.cell(x))
            steps[:, step] = x.argmax(1)
            ended |= steps[:, step] == 2
            step += 1
        return steps

    @torch.jit.export
    def running_peak(self, x: Tensor) -> Tensor:
        return (x + 1e-3 * x.cummax(0)[0]).argmax(1)

    @torch.jit.export
    def mixes_when_asked(self, x: Tensor, centre: Tensor) -> Tensor:
        rows = [row - x.mean(0) if bool(wanted) else row for row, wanted in zip(x.unbind(0), centre.unbind(0))]  # noqa: B905
        return torch.stack(rows).argmax(1)

    @torch.jit.export
    def scales_when_asked(self, x: Tensor, scale: Tensor) -> Tensor:
        rows = [row / row.norm() if bool(wanted) else row for row, wanted in zip(x.unbind(0), scale.unbind(0))]  # noqa: B905
        return torch.stack(rows)

    @torch.jit.export
    def checked_label(self, ids: Tensor) -> Tensor:
        assert bool((ids < 50).all()), "unknown id"
        scores: Tensor = self.classes(self.words(ids).mean(1))
        return scores.argmax(1)

    @torch.jit.export
    def masked_label(self, ids: Tensor) -> Tensor:
        scores: Tensor = self.classes(self.words(ids).sum(1) / (ids != 0).sum(1, keepdim=True))
        return scores.argmax(1)

    @torch.jit.export
    def strongest_window(self, ids: Tensor) -> Tensor:
        return torch.relu(self.window(self.words(ids).mT)).amax(2)

    @torch.jit.export
    def peaked(self, x: Tensor) -> Tensor:
        # Stands for the rounding of a larger product, which moves the far tail by a share of its own size.
        return (x * (30 + 1e-3 * x.size(0))).softmax(1)


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 1)

    def forward(self, x: Tensor, is_padding: Tensor) -> Tensor:
        return self.layers(x, src_key_padding_mask=is_padding)


class Adjustable(nn.Module):
    offset: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.factor = 3.0
        self.labels = ["low", "high"]
        self.register_buffer("offset", torch.zeros(2, dtype=torch.float64))
        self.layer = nn.Linear(2, 2)

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        return {"scaled": x * self.factor + self.offset, "mapped": self.layer(x)}

    @torch.jit.export
    def set_factor(self, factor: float) -> None:
        self.factor = factor


def quantised_with_float_norm() -> nn.Module:
    layers = nn.Sequential(quantization.QuantStub(), nn.Linear(8, 8), quantization.DeQuantStub(), nn.BatchNorm1d(8))
    layers.eval()
    for layer in layers[:3]:
        layer.qconfig = quantization.get_default_qconfig("x86")  # type: ignore[assignment]
    observed = quantization.prepare(layers)
    observed(torch.randn(16, 8))
    converted: nn.Module = quantization.convert(observed)
    return converted


if __name__ == "__main__":
    torch.manual_seed(0)
    save(Hidden().eval(), "batching/hidden")
    save(Encoder().eval(), "batching/encoder")
    save(Adjustable().eval(), "batching/adjustable")
    save(quantised_with_float_norm(), "batching/quantised_norm")
