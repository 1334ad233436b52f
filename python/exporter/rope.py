"""Rotary embeddings whose frequencies depend on the length of the text: LongRoPE and dynamic RoPE.

transformers takes that length from the positions of each call, and keeps the frequencies in the module. The generator
reads a prompt in chunks and for many callers, so its step is told the length, and computes the frequencies each time.
"""

import contextlib
import copy
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache
from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

from .refusal import Refusal

SCALED_TYPES = ("longrope", "dynamic")


def scaled_embeddings(model: Any) -> list[Any]:
    found = []
    for module in model.modules():
        kind = getattr(module, "rope_type", None)
        if isinstance(kind, dict) and any(each in SCALED_TYPES for each in kind.values()):
            raise Refusal(f"Export does not know rope_type {kind}, in which only some layers scale with the length.")
        if kind in SCALED_TYPES:
            found.append(module)
    return found


def unscaled_length(module: Any) -> int:
    """Texts up to this length all get the same frequencies."""
    if module.rope_type == "longrope":
        return int(module.config.rope_parameters["original_max_position_embeddings"])
    return int(module.config.max_position_embeddings)


def embed_for_length(module: Any, length: Tensor, *arguments: Any, **options: Any) -> Any:
    frequencies = partial(ROPE_INIT_FUNCTIONS[module.rope_type], module.config, length.device)
    limit = unscaled_length(module)
    scaled, _ = frequencies(seq_len=limit + 1 if module.rope_type == "longrope" else length)
    # The copy is an ordinary rotary embedding with these frequencies. The module itself stays unwritten.
    fixed = copy.copy(module)
    fixed._buffers = {"inv_freq": torch.where(length > limit, scaled, module.original_inv_freq)}
    fixed.rope_type = "default"
    return type(module).forward(fixed, *arguments, **options)


@contextlib.contextmanager
def scaled_for(model: Any, length: Tensor | None) -> Iterator[None]:
    modules = [] if length is None else scaled_embeddings(model)
    for module in modules:
        module.forward = partial(embed_for_length, module, length.amax() if length is not None else None)
    try:
        yield
    finally:
        for module in modules:
            del module.forward


def recomputes_cache(model: Any, limit: int, cache_keyword: str) -> bool:
    """Whether `generate` reads the whole text again once it grows past `limit` tokens, as Phi-3's does."""
    cache = DynamicCache()
    cache.update(torch.zeros(1, 1, limit, 1), torch.zeros(1, 1, limit, 1), 0)
    tokens = torch.zeros(1, limit + 1, dtype=torch.int64)
    inputs = model.prepare_inputs_for_generation(tokens, next_sequence_length=1, **{cache_keyword: cache})
    return inputs.get(cache_keyword) is not cache


def rope_settings(model: Any, cache_keyword: str) -> dict[str, Any]:
    """What such embeddings add to the manifest's `generation` section."""
    modules = scaled_embeddings(model)
    if not modules:
        return {}
    limit = min(unscaled_length(module) for module in modules)
    settings: dict[str, Any] = {"unscaledLength": limit}
    if modules[0].rope_type == "dynamic":
        settings["contextLength"] = int(limit * modules[0].config.rope_parameters["factor"])
    if recomputes_cache(model, limit, cache_keyword):
        settings["recomputesCache"] = True
    return settings
