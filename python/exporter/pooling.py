"""The steps after the encoder that a sentence-transformers model lists in modules.json."""

from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from .archive import say
from .refusal import Refusal
from .source import Source

# In the order in which sentence-transformers joins them.
MODE_FLAGS = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}
ACTIVATIONS = ("Identity", "Tanh", "ReLU", "GELU", "Sigmoid")


def pool(mode: str, states: Tensor, mask: Tensor) -> Tensor:
    weights = mask[:, :, None].float()
    if mode == "max":
        return states.masked_fill(weights == 0, -1e9).amax(1)
    if mode == "cls":
        weights = weights * (weights.cumsum(1) == 1)
    elif mode == "lasttoken":
        weights = weights * (weights.cumsum(1) == weights.sum(1, keepdim=True))
    elif mode == "weightedmean":
        weights = weights * weights.cumsum(1)
    total = weights.sum(1).clamp(min=1e-9)
    return (states * weights).sum(1) / (total.sqrt() if mode == "mean_sqrt_len_tokens" else total)


class Normalize(torch.nn.Module):
    def forward(self, embedding: Tensor) -> Tensor:
        return torch.nn.functional.normalize(embedding, dim=1)


def read_modes(config: dict[str, Any]) -> list[str]:
    named = config.get("pooling_mode") or [mode for mode, flag in MODE_FLAGS.items() if config.get(flag)]
    modes = [named] if isinstance(named, str) else list(named)
    if not modes or not set(modes) <= set(MODE_FLAGS):
        raise Refusal(f"The model pools by {modes}, and export knows only {', '.join(MODE_FLAGS)}.")
    return modes


def read_dense(source: Source, folder: str) -> list[torch.nn.Module]:
    config = source.json(f"{folder}/config.json")
    activation = config["activation_function"].rpartition(".")[2]
    if activation not in ACTIVATIONS:
        raise Refusal(f"{folder} has the activation {activation}, and export knows only {', '.join(ACTIVATIONS)}.")
    if safe := source.path(f"{folder}/model.safetensors"):
        weights = load_file(safe)
    else:
        weights = torch.load(source.path(f"{folder}/pytorch_model.bin"), map_location="cpu", weights_only=True)
    linear = torch.nn.Linear(config["in_features"], config["out_features"], config["bias"])
    linear.load_state_dict({name.removeprefix("linear."): value for name, value in weights.items()})
    return [linear, getattr(torch.nn, activation)()]


class Pooling(torch.nn.Module):
    def __init__(self, source: Source) -> None:
        super().__init__()
        self.modes = ["mean"]
        self.after = torch.nn.Sequential()
        listed = source.json("modules.json")
        if listed is None:
            say("The model does not say how it pools, so the embedding is the mean over its tokens, not normalised.")
        for module in listed or []:
            kind, folder = module["type"].rpartition(".")[2], module["path"]
            if kind == "Pooling":
                self.modes = read_modes(source.json(f"{folder}/config.json"))
            elif kind == "Dense":
                self.after.extend(read_dense(source, folder))
            elif kind == "Normalize":
                self.after.append(Normalize())
            elif kind != "Transformer" or folder:
                raise Refusal(f"modules.json lists {module['type']} in '{folder}', which export does not know.")

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        return self.after(torch.cat([pool(mode, states.float(), mask) for mode in self.modes], 1))
