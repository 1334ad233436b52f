"""Twelve kinds of network for the benchmark. Their weights are random, which costs the same to run."""
# environment: bench

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
from onnxruntime.quantization import quantize_dynamic
from torch import Tensor, nn

from bench.networks import Mlp, ResNet18


class FirstOutput(nn.Module):
    def __init__(self, inner: Any) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, x: Tensor) -> Tensor:
        first: Tensor = self.inner(x)[0]
        return first


def transformer(kind: str, head: str = "", /, **settings: Any) -> Callable[[], nn.Module]:
    config = transformers.AutoConfig.for_model(kind, **settings)
    return lambda: FirstOutput(getattr(transformers, f"AutoModel{head}").from_config(config))


def settle_batch_norms(network: nn.Module, example: Tensor) -> None:
    """With their first statistics, a deep network's activations vanish, and every runtime would answer with zeros."""
    norms = [each for each in network.modules() if isinstance(each, nn.BatchNorm2d)]
    for norm in norms:
        norm.train().momentum = None
    if norms:
        network(torch.rand(4, *example.shape[1:]) - 0.5)
    network.eval()


def ids(length: int) -> Tensor:
    return torch.full((1, length), 2000)


IMAGE = torch.zeros(1, 3, 224, 224)
CLASSIFIER, DECODER = "ForImageClassification", "ForCausalLM"
SMALL = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
LLAMA = {"hidden_size": 576, "num_hidden_layers": 8, "intermediate_size": 1536, "num_attention_heads": 9}
NETWORKS: dict[str, tuple[Callable[[], nn.Module], Tensor]] = {
    "mlp": (Mlp, torch.zeros(1, 256)),
    "lstm": (lambda: FirstOutput(nn.LSTM(256, 256, 2, batch_first=True)), torch.zeros(1, 50, 256)),
    "mobilenet": (transformer("mobilenet_v2", CLASSIFIER, num_labels=1000, tf_padding=False), IMAGE),
    "resnet18": (ResNet18, IMAGE),
    "resnet50": (transformer("resnet", CLASSIFIER, num_labels=1000), IMAGE),
    "convnext": (transformer("convnext", CLASSIFIER, num_labels=1000), IMAGE),
    "vit": (transformer("vit", CLASSIFIER, num_labels=1000, num_attention_heads=6, **SMALL), IMAGE),
    "bert32": (transformer("bert", **SMALL), ids(32)),
    "bert128": (transformer("bert", **SMALL), ids(128)),
    "gpt2": (transformer("gpt2", DECODER, n_layer=4, use_cache=False), ids(16)),
    "llama": (transformer("llama", DECODER, num_key_value_heads=3, use_cache=False, **LLAMA), ids(16)),
    "wav2vec2": (transformer("wav2vec2", num_attention_heads=6, **SMALL), torch.zeros(1, 16_000)),
    "distilbert": (transformer("distilbert"), ids(32)),
}
ALSO_IN_INT8 = {"bert32", "distilbert", "gpt2", "llama"}

if __name__ == "__main__":
    torch.set_grad_enabled(False)
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name, (build, example) in NETWORKS.items():
        torch.manual_seed(0)
        network = build().eval()
        settle_batch_norms(network, example)
        torch.jit.trace(network, (example,), check_trace=False).save(folder / f"{name}.pt")
        onnx = folder / f"{name}.onnx"
        torch.onnx.export(network, (example,), onnx, input_names=["x"], external_data=False, verbose=False)
        if name in ALSO_IN_INT8:
            quantize_dynamic(onnx, folder / f"{name}_int8.onnx", op_types_to_quantize=["MatMul", "Gemm"])
