"""Archives that torchao and PT2E quantized, with the answers of the quantized modules."""
# environment: torchao

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.ao.quantization.fx import _decomposed  # noqa: F401 - it defines the quantized_decomposed operators
from torchao import quantization as ao
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86

from models.exported._archives import save_archive
from models.support import MODELS, case, write_answers

ROWS = ({0: torch.export.Dim.DYNAMIC},)
GROUPS = ao.PerGroup(32)
CONFIGS = {
    "int8": ao.Int8WeightOnlyConfig(),
    "int8_groups": ao.Int8WeightOnlyConfig(granularity=ao.PerGroup(16)),
    "int8_dynamic": ao.Int8DynamicActivationInt8WeightConfig(),
    "int4": ao.IntxWeightOnlyConfig(torch.int4, GROUPS),
    "int4_asymmetric": ao.IntxWeightOnlyConfig(torch.int4, GROUPS, mapping_type=ao.MappingType.ASYMMETRIC),
    "int4_dynamic": ao.Int8DynamicActivationIntxWeightConfig(weight_dtype=torch.int4, weight_granularity=GROUPS),
}


class Layers(nn.Module):
    """Calls one layer twice."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(96, 96), nn.Linear(96, 21, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        # Symmetric quantization puts a row's largest input exactly between two codes. After a function like tanh, whose
        # last bit differs between processors, no one answer would be right.
        return self.second(self.first(nn.functional.leaky_relu(self.first(x), 0.5)).relu())


class Operators(nn.Module):
    """The operators and the arguments that the quantizers above do not use."""

    def forward(self, x: Tensor) -> list[Tensor]:
        pt2e, affine = torch.ops.quantized_decomposed, torch.ops.torchao
        scale, zero = pt2e.choose_qparams_symmetric.tensor(x, 0, 255, 1e-6, torch.uint8)
        scales, zeros = x.abs().amax(0) / 100, torch.arange(x.shape[1]) % 5
        codes = pt2e.quantize_per_channel(x, scales, zeros, 1, -128, 127, torch.int8)
        results = [scale, zero, codes, pt2e.dequantize_per_channel(codes, scales, None, 1, -128, 127, torch.int8)]
        for kind, keepdim in (("SYMMETRIC_NO_CLIPPING_ERR", False), ("ASYMMETRIC", True), ("ASYMMETRIC", False)):
            scales, zeros = affine.choose_qparams_affine(x, kind, [1, 8], torch.int8, -8, 7, keepdim=keepdim)
            codes = affine.quantize_affine(x, [1, 8], scales, zeros, torch.int8, -8, 7)
            values = pt2e.dequantize_per_channel_group(codes, scales, zeros, -8, 7, torch.int8, 8, torch.float32)
            results += [scales, zeros, values]
        return results


class PerTensor(nn.Module):
    """One scale for a whole weight, as a number and as a tensor."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = (nn.Buffer(torch.randint(256, (16, 16), dtype=torch.uint8)) for _ in range(2))
        self.scale, self.zero = nn.Buffer(torch.tensor([0.003])), nn.Buffer(torch.tensor([101]))

    def forward(self, x: Tensor) -> Tensor:
        dequantize = torch.ops.quantized_decomposed.dequantize_per_tensor
        x = nn.functional.linear(x, dequantize(self.first, 0.007, 130, 0, 255, torch.uint8))
        return x @ dequantize.tensor(self.second, self.scale, self.zero, 0, 255, torch.uint8).t()


def by_torchao(module: nn.Module, config: Any) -> nn.Module:
    module = copy.deepcopy(module)
    ao.quantize_(module, config, lambda each, _: isinstance(each, nn.Linear | nn.Embedding))
    return module


def by_pt2e(module: nn.Module, example: Tensor, is_dynamic: bool) -> nn.Module:
    config = x86.get_default_x86_inductor_quantization_config(is_dynamic=is_dynamic)
    traced = torch.export.export(copy.deepcopy(module), (example,), dynamic_shapes=ROWS).module()
    observed = prepare_pt2e(traced, x86.X86InductorQuantizer().set_global(config))
    observed(example)
    return convert_pt2e(observed)


def record(name: str, module: nn.Module, example: Tensor) -> list[dict[str, Any]]:
    program = torch.export.export(module, (example,), dynamic_shapes=ROWS).run_decompositions({})
    save_archive({"model": program}, MODELS / "quantized" / f"{name}.pt2")
    return [case(module, example[:rows]) for rows in (1, len(example))]


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    layers, rows, images = Layers().eval(), torch.randn(7, 96), torch.randn(2, 3, 5, 5)
    convolutions = nn.Sequential(nn.Conv2d(3, 16, 3), nn.ReLU(), nn.Conv2d(16, 8, 1)).eval()
    modules = {f"torchao_{name}": (by_torchao(layers, config), rows) for name, config in CONFIGS.items()} | {
        "torchao_table": (by_torchao(nn.Sequential(nn.Embedding(20, 64)), CONFIGS["int4"]), torch.tensor([19, 0, 7])),
        "pt2e_static": (by_pt2e(layers, rows, False), rows),
        "pt2e_dynamic": (by_pt2e(layers, rows, True), rows),
        "pt2e_convolutions": (by_pt2e(convolutions, images, False), images),
        "per_tensor": (PerTensor(), rows[:3, :16].clone()),
        "operators": (Operators(), rows[:3, :16].clone()),
    }
    write_answers("quantized/by_users", {name: record(name, *each) for name, each in modules.items()})
