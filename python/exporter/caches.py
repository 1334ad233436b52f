"""transformers' cache classes over the tensors that the generator holds for a caller."""

import copy
from typing import Any

import torch
from torch import Tensor
from transformers import Cache, DynamicCache, EncoderDecoderCache
from transformers.cache_utils import DynamicLayer

from .refusal import Refusal

# The layers that hold keys and values, a recurrent state, both, or nothing.
KNOWN_LAYERS = [
    "DynamicLayer",
    "DynamicSlidingWindowLayer",
    "LinearAttentionLayer",
    "LinearAttentionAndFullAttentionLayer",
    "LinearAttentionAndSlidingWindowAttentionLayer",
    "DummyLayer",
]
STATE_KINDS = ("conv_states", "recurrent_states")


class Window(DynamicLayer):
    """One layer's keys and values. The first `filled` columns hold earlier tokens, and this step writes the others."""

    def __init__(self, keys: Tensor, values: Tensor, filled: int) -> None:
        DynamicLayer.__init__(self)
        self.keys, self.values, self.filled = keys, values, filled
        self.dtype, self.device, self.is_initialized = keys.dtype, keys.device, True

    def update(self, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        # Assigning to a slice would make the exported graph depend on whether that slice is contiguous.
        columns = torch.arange(keys.shape[2], device=keys.device) + self.filled
        self.filled = self.keys.shape[2]
        return self.keys.index_copy_(2, columns, keys), self.values.index_copy_(2, columns, values)

    def get_seq_length(self) -> int:
        return self.filled


def empty_cache(model: Any) -> Any:
    if model.config.is_encoder_decoder:
        return EncoderDecoderCache(DynamicCache(), DynamicCache())
    cache = DynamicCache(config=model.config)
    for kind in (type(layer).__name__ for layer in cache.layers):
        if kind not in KNOWN_LAYERS:
            raise Refusal(f"This model's cache has a {kind}, which export cannot make a step of.")
    return cache


def has_keys(layer: Any) -> bool:
    return getattr(layer, "keys", None) is not None


def keys_and_values(cache: Any) -> list[Tensor]:
    return [tensor for layer in cache.layers if has_keys(layer) for tensor in (layer.keys, layer.values)]


def states_of(cache: Any) -> list[Tensor]:
    """What convolutions and linear attention carry from token to token. Its size does not grow with the text."""
    held = [getattr(layer, kind, {}) for layer in cache.layers for kind in STATE_KINDS]
    return [tensor for states in held for tensor in states.values() if tensor is not None]


def cache_like(example: Any, tensors: list[Tensor], states: list[Tensor], filled: int) -> Cache:
    """A cache with the layers of `example` over these tensors, which are in the order of the two functions above."""
    next_tensor, next_state = iter(tensors).__next__, iter(states).__next__

    def layer_like(layer: Any) -> Any:
        window = Window(next_tensor(), next_tensor(), filled) if has_keys(layer) else None
        if not hasattr(layer, "conv_states"):
            return window or copy.copy(layer)
        made = copy.copy(layer)
        for kind in STATE_KINDS:
            # The model updates a state in place. It gets a copy, so that a step that fails can be made again.
            held = getattr(layer, kind).items()
            setattr(made, kind, {index: None if each is None else next_state().clone() for index, each in held})
        made.has_previous_state = dict(layer.has_previous_state)
        made.cumulative_length_linear = torch.zeros((), dtype=torch.int64)
        made.get_seq_length = window.get_seq_length if window else lambda: filled
        if window:
            made.update, made.get_mask_sizes, made.is_sliding = window.update, window.get_mask_sizes, False
        return made

    return Cache(layers=[layer_like(layer) for layer in example.layers])
