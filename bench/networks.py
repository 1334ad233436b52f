"""The benchmark's networks, in plain PyTorch. Their weights are random, which costs the same to run."""

import sys
from pathlib import Path

import torch
from torch import Tensor, nn

# The GPU bundle runs on PyTorch 2.16 too, which has only this private name.
from torch.jit._script import script


class AddOne(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x + 1


class AddOneToEach(nn.Module):
    def forward(self, features: dict[str, Tensor]) -> dict[str, Tensor]:
        return {name: value + 1 for name, value in features.items()}


class Mlp(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(256, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 10)
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x)


class CachedAttention(nn.Module):
    """The part of a decoder's step that grows with its cache."""

    def forward(self, x: Tensor, past: list[tuple[Tensor, Tensor]]) -> tuple[Tensor, list[tuple[Tensor, Tensor]]]:
        x = x.view(-1, 12, 1, 64)
        grown: list[tuple[Tensor, Tensor]] = []
        for keys, values in past:
            grown.append((torch.cat([keys, x], 2), torch.cat([values, x], 2)))
            x = nn.functional.scaled_dot_product_attention(x, grown[-1][0], grown[-1][1])
        return x.flatten(1), grown


class EncoderLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value, self.mix = (nn.Linear(384, 384) for _ in range(4))
        self.feed = nn.Sequential(nn.Linear(384, 1536), nn.GELU(), nn.Linear(1536, 384))
        self.first_norm, self.second_norm = nn.LayerNorm(384), nn.LayerNorm(384)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        q, k, v = [each.unflatten(2, (12, 32)).transpose(1, 2) for each in [self.query(x), self.key(x), self.value(x)]]
        attended = nn.functional.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2).flatten(2)
        x = self.first_norm(x + self.mix(attended))
        return self.second_norm(x + self.feed(x))


class MiniLmShaped(nn.Module):
    """MiniLM's layers and pooling, for a machine that has no transformers package."""

    def __init__(self) -> None:
        super().__init__()
        self.words, self.places, self.norm = nn.Embedding(30522, 384), nn.Embedding(512, 384), nn.LayerNorm(384)
        self.layers = nn.ModuleList(EncoderLayer() for _ in range(6))

    def forward(self, tokens: dict[str, Tensor]) -> Tensor:
        ids, mask = tokens["input_ids"], tokens["attention_mask"]
        x = self.norm(self.words(ids) + self.places.weight[: ids.size(1)])
        visible = mask[:, None, None, :] > 0
        for layer in self.layers:
            x = layer(x, visible)
        return nn.functional.normalize((x * mask[:, :, None]).sum(1), dim=1)


def convolution(inputs: int, outputs: int, size: int, stride: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.body = nn.Sequential(
            convolution(inputs, outputs, 3, stride), nn.ReLU(inplace=True), convolution(outputs, outputs, 3, 1)
        )
        self.shortcut = convolution(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        y = self.body(x)
        y += self.shortcut(x)
        return y.relu_()


class ResNet18(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
        self.layers = nn.Sequential(
            convolution(3, 64, 7, 2),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(3, 2, 1),
            *map(Residual, widths, widths[1:]),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(512, 1000),
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x)


def build() -> dict[str, nn.Module]:
    torch.manual_seed(0)
    networks: dict[str, nn.Module] = {
        "add_one": AddOne(),
        "dict100": AddOneToEach(),
        "cached_attention": CachedAttention(),
        "mlp": Mlp(),
        "resnet18": ResNet18(),
    }
    return {name: network.eval() for name, network in networks.items()}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name, network in {**build(), "minilm": MiniLmShaped().eval()}.items():
        script(network).save(folder / f"{name}.pt")
