"""Ordinary networks that no library ships, written with torch.nn as their users write them."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def block(inputs: int, outputs: int, size: int, stride: int = 1, activation: type[nn.Module] = nn.ReLU) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), activation(inplace=True))


class Added(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        widths = [16, 32, 64, 128]
        self.down = nn.ModuleList(nn.Sequential(block(a, b, 3), block(b, b, 3)) for a, b in zip([3, *widths], widths))
        self.up = nn.ModuleList(nn.ConvTranspose2d(2 * each, each, 2, 2) for each in widths[2::-1])
        self.merge = nn.ModuleList(nn.Sequential(block(2 * w, w, 3), block(w, w, 3)) for w in widths[2::-1])
        self.head = nn.Conv2d(16, 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for layer in self.down:
            skips.append(x := layer(functional.max_pool2d(x, 2) if skips else x))
        for up, merge, skip in zip(self.up, self.merge, skips[2::-1]):
            x = merge(torch.cat([up(x), skip], 1))
        return self.head(x)


class CrossStage(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        half = outputs // 2
        self.first, self.last = block(inputs, outputs, 1, 1, nn.SiLU), block(3 * half, outputs, 1, 1, nn.SiLU)
        self.inner = Added(block(half, half, 3, 1, nn.SiLU), block(half, half, 3, 1, nn.SiLU))

    def forward(self, x: Tensor) -> Tensor:
        parts = self.first(x).chunk(2, 1)
        return self.last(torch.cat([*parts, self.inner(parts[1])], 1))


class Yolo(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        widths = [16, 32, 64, 128, 256]
        self.stem = block(3, 16, 3, 2, nn.SiLU)
        pairs = zip(widths, widths[1:])
        self.stages = nn.ModuleList(nn.Sequential(block(a, b, 3, 2, nn.SiLU), CrossStage(b, b)) for a, b in pairs)
        self.pooled = block(3 * 256, 256, 1, 1, nn.SiLU)
        self.necks = nn.ModuleList([CrossStage(384, 128), CrossStage(192, 64)])
        self.heads = nn.ModuleList(nn.Sequential(block(w, 64, 3, 1, nn.SiLU), nn.Conv2d(64, 84, 1)) for w in widths[2:])

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        levels = [x := stage(x) for stage in self.stages]
        once = functional.max_pool2d(x, 5, 1, 2)
        outputs = [self.pooled(torch.cat([x, once, functional.max_pool2d(once, 5, 1, 2)], 1))]
        for neck, level in zip(self.necks, levels[2:0:-1]):
            outputs.insert(0, neck(torch.cat([functional.interpolate(outputs[0], scale_factor=2.0), level], 1)))
        boxes, scores = torch.cat([head(each).flatten(2) for head, each in zip(self.heads, outputs)], 2).split(
            [4, 80], 1
        )
        return torch.cat([boxes, scores.sigmoid()], 1)


class WaveNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.start, self.end = nn.Conv1d(1, 64, 1), nn.Conv1d(64, 1, 1)
        self.gates = nn.ModuleList(nn.Conv1d(64, 128, 2, dilation=2**layer) for layer in range(8))
        self.mixes = nn.ModuleList(nn.Conv1d(64, 128, 1) for _ in range(8))

    def forward(self, x: Tensor) -> Tensor:
        x, skips = self.start(x), []
        for gate, mix in zip(self.gates, self.mixes):
            signal, opening = gate(functional.pad(x, (gate.dilation[0], 0))).chunk(2, 1)
            change, skip = mix(signal.tanh() * opening.sigmoid()).chunk(2, 1)
            x = (x + change) * 0.5**0.5
            skips.append(skip)
        return self.end(sum(skips[1:], skips[0]).relu())


class Dlrm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(5000, 32) for _ in range(26))
        self.top = nn.Sequential(nn.Linear(26 * 26, 256), nn.ReLU(), nn.Linear(256, 64), nn.ReLU(), nn.Linear(64, 4))

    def forward(self, x: Tensor) -> Tensor:
        features = torch.stack([table(x[:, index]) for index, table in enumerate(self.tables)], 1)
        return self.top(torch.bmm(features, features.transpose(1, 2)).flatten(1)).sigmoid()


class DeepAndCross(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(3000, 8) for _ in range(39))
        self.crosses = nn.ModuleList(nn.Linear(312, 312) for _ in range(3))
        self.deep = nn.Sequential(nn.Linear(312, 200), nn.BatchNorm1d(200), nn.PReLU(), nn.Linear(200, 80), nn.ReLU())
        self.head = nn.Linear(392, 4)

    def forward(self, x: Tensor) -> Tensor:
        first = crossed = torch.cat([table(ids) for table, ids in zip(self.tables, x.unbind(1))], 1)
        for cross in self.crosses:
            crossed = first * cross(crossed) + crossed
        return self.head(torch.cat([crossed, self.deep(first)], 1)).sigmoid()


def tabular_resnet() -> nn.Module:
    def layers() -> list[nn.Module]:
        return [nn.BatchNorm1d(128), nn.Linear(128, 256), nn.BatchNorm1d(256), nn.LeakyReLU(), nn.Linear(256, 128)]

    return nn.Sequential(nn.Linear(40, 128), *(Added(*layers()) for _ in range(6)), nn.Linear(128, 8), nn.Softmax(1))


class FeatureTransformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.scales, self.offsets = nn.Parameter(torch.randn(40, 96)), nn.Parameter(torch.randn(40, 96))
        layer = nn.TransformerEncoderLayer(96, 8, 192, activation="gelu", batch_first=True)
        self.encoder, self.head = nn.TransformerEncoder(layer, 3), nn.Linear(96, 8)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.encoder(x.unsqueeze(2) * self.scales + self.offsets).mean(1))


def style_transfer() -> nn.Module:
    def layers(inputs: int, outputs: int, size: int, stride: int = 1) -> list[nn.Module]:
        convolution = nn.Conv2d(inputs, outputs, size, stride)
        return [nn.ReflectionPad2d(size // 2), convolution, nn.InstanceNorm2d(outputs, affine=True), nn.ReLU()]

    middle = [Added(*layers(64, 64, 3), *layers(64, 64, 3)[:-1]) for _ in range(3)]
    down = [*layers(3, 16, 9), *layers(16, 32, 3, 2), *layers(32, 64, 3, 2)]
    up = [nn.ConvTranspose2d(64, 32, 3, 2, 1, 1), nn.ReLU(), nn.Upsample(scale_factor=2.0), *layers(32, 16, 3)]
    return nn.Sequential(*down, *middle, *up, *layers(16, 3, 9)[:2])


class TextCnn(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.head = nn.Embedding(5000, 128), nn.Linear(300, 8)
        self.filters = nn.ModuleList(nn.Conv1d(128, 100, size) for size in (3, 4, 5))

    def forward(self, x: Tensor) -> Tensor:
        words = self.words(x).transpose(1, 2)
        return self.head(torch.cat([each(words).relu().max(2).values for each in self.filters], 1))
