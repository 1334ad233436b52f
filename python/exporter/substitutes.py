"""Parts of transformers that are replaced while a model is exported. Expected values never come from these."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch._higher_order_ops.scan import scan
from transformers import AttentionInterface, masking_utils
from transformers.integrations.sdpa_attention import sdpa_attention_forward


def attend_without_copies(module: Any, query: Tensor, key: Tensor, value: Tensor, mask: Any, **options: Any) -> Any:
    """With a mask, transformers repeats the key heads for grouped queries, which copies the cache for each token."""
    is_plain = all(options.get(name) is None for name in ("position_bias", "softcap"))
    if mask is None or key.shape[1] == query.shape[1] or not is_plain:
        return sdpa_attention_forward(module, query, key, value, mask, **options)
    attend = torch.nn.functional.scaled_dot_product_attention
    return attend(query, key, value, mask, scale=options.get("scaling"), enable_gqa=True).transpose(1, 2), None


def scan_delta_rule(rule: Callable[..., Any], *vectors: Tensor, g: Tensor, beta: Tensor, **options: Any) -> Any:
    """Linear attention as a loop in the graph over transformers' rule for one token.

    Its rule for many tokens loops in Python, which would fix their number in the exported graph.
    """
    normalizes = options.get("use_qk_l2norm_in_kernel", False)

    def one_token(state: Tensor, token: list[Tensor]) -> tuple[Tensor, Tensor]:
        output, state = rule(*(each[:, None] for each in token), state, True, normalizes)
        return state, output[:, 0].clone()

    state, outputs = scan(one_token, options["initial_state"], [each.transpose(0, 1) for each in (*vectors, g, beta)])
    return outputs.transpose(0, 1), state


def mask_of_new_tokens(inputs_embeds: Tensor, attention_mask: Tensor, **_: Any) -> Tensor:
    """transformers slices the mask, which would export only for a text that is longer than its new tokens."""
    new, columns = inputs_embeds.shape[1], attention_mask.shape[1]
    return attention_mask.index_select(1, torch.arange(new, device=attention_mask.device) + (columns - new))


def masks_by_broadcasting() -> Any:
    """Some models, such as EmbeddingGemma, build their masks with vmap, which cannot be saved."""

    def broadcast(mask_at: Callable[..., Tensor]) -> Callable[..., Tensor]:
        return lambda *axes: mask_at(*torch.meshgrid(*axes, indexing="ij"))

    return mock.patch.object(masking_utils, "_vmap_expansion_sdpa", broadcast)


@contextlib.contextmanager
def substitutes(model: Any) -> Iterator[None]:
    with contextlib.ExitStack() as restore:
        restore.enter_context(masks_by_broadcasting())
        AttentionInterface.register("sdpa", attend_without_copies)
        restore.callback(AttentionInterface.register, "sdpa", sdpa_attention_forward)
        for source in {sys.modules[type(module).__module__] for module in model.modules()}:
            if rule := getattr(source, "torch_recurrent_gated_delta_rule", None):
                looped = partial(scan_delta_rule, rule)
                restore.enter_context(mock.patch.object(source, "torch_chunk_gated_delta_rule", looped))
            if hasattr(source, "create_recurrent_attention_mask"):
                restore.enter_context(mock.patch.object(source, "create_recurrent_attention_mask", mask_of_new_tokens))
        yield
