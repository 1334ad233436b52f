"""The tokenizer that travels in the file, and made-up token ids to export and compare with."""

import json
from typing import Any

import torch
from torch import Tensor

from .archive import Archive, say

SAMPLE_TEXTS = ("Hello world.", "It's 42.5% cheaper,  isn't it?\nYes!", "Café naïve: 東京 and 🙂")
SAMPLE_CHAT = [
    {"role": "user", "content": "Hello."},
    {"role": "assistant", "content": "Hi!"},
    {"role": "user", "content": "Why?"},
]
# transformers writes an enormous number where a tokenizer has no limit.
NO_LIMIT = 10**8


def position_limit(model: Any) -> int | None:
    """How many tokens the position embeddings cover. Models like RoBERTa number positions from the padding id + 1."""
    tables = [
        table
        for name, table in model.named_modules()
        if name.endswith("position_embeddings") and isinstance(table, torch.nn.Embedding)
    ]
    return min(
        (each.num_embeddings - (0 if each.padding_idx is None else each.padding_idx + 1) for each in tables),
        default=None,
    )


def length_limit(model: Any, tokenizer: Any) -> int | None:
    limits = [getattr(model.config, name, None) for name in ("max_position_embeddings", "n_positions")]
    limits += [getattr(tokenizer, "model_max_length", None), position_limit(model)]
    return min((limit for limit in limits if isinstance(limit, int) and 0 < limit < NO_LIMIT), default=None)


def add_tokenizer(archive: Archive, tokenizer: Any, max_length: int | None, takes_pairs: bool = False) -> None:
    backend = getattr(tokenizer, "backend_tokenizer", None)
    if backend is None:
        say("The file will hold no tokenizer, so it takes token ids only.")
        return
    special = {name: str(token) for name, token in tokenizer.special_tokens_map.items() if name.endswith("_token")}
    templates = tokenizer.chat_template
    named = templates if isinstance(templates, dict) else {"default": templates}
    template = named.get("default")
    for_tools = {"tool_use_chat_template": named["tool_use"]} if "tool_use" in named else {}
    archive.files["tokenizer.json"] = backend.to_str()
    archive.files["tokenizer_config.json"] = json.dumps({**special, "chat_template": template, **for_tools})
    archive.manifest["text"] = {"maxLength": max_length}
    pairs: list[tuple[str, str | None]] = [(text, None) for text in SAMPLE_TEXTS]
    for text, pair in pairs + ([(SAMPLE_TEXTS[0], SAMPLE_TEXTS[1])] if takes_pairs else []):
        ids = tokenizer(text, pair, truncation=pair is not None, max_length=max_length if pair else None)["input_ids"]
        archive.checks["texts"].append({"text": text, "pair": pair, "ids": ids})
    if template:
        chat = tokenizer.apply_chat_template(SAMPLE_CHAT, add_generation_prompt=True, return_dict=True)
        archive.checks["texts"].append({"text": SAMPLE_CHAT, "pair": None, "ids": chat["input_ids"]})


def made_up_ids(config: Any, *shape: int) -> Tensor:
    """Random ids from the middle of the vocabulary. Its two ends hold special tokens, which some models act on."""
    size = config.get_text_config().vocab_size
    return torch.randint(size // 8, size // 2, shape)


def padded_text(config: Any, lengths: list[int], has_types: bool = False) -> dict[str, Tensor]:
    mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    ids = made_up_ids(config, *mask.shape)
    if isinstance(getattr(config, "eos_token_id", None), int):
        # Some classifiers read their answer at the end token.
        ids[range(len(lengths)), [length - 1 for length in lengths]] = config.eos_token_id
    text = {"input_ids": ids.masked_fill(~mask, pad_id(config)), "attention_mask": mask.long()}
    if has_types:
        kinds = getattr(config, "type_vocab_size", 1) or 1
        text["token_type_ids"] = torch.randint(kinds, mask.shape) * mask
    return text


def pad_id(config: Any) -> int:
    return getattr(config, "pad_token_id", None) or 0
