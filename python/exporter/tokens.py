"""The tokenizer that travels in the file, and made-up token ids to export and compare with."""

import json
import unicodedata
from typing import Any
from unittest import mock

import torch
from tokenizers import Regex, Tokenizer, decoders
from torch import Tensor

from .archive import Archive, say
from .source import Source

SAMPLE_TEXTS = (
    "Ada Lovelace flew to Paris.",
    "It's 42.5% cheaper ,  isn't it?\nYes!",
    "🙂 Café naïve: 東京 and で𩸽を, in ﾊﾟｿｺﾝ",
    unicodedata.normalize("NFD", " Tiếng Việt\u0085and\tΟΔΟΣ "),
)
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
        if name.endswith(("position_embeddings", "text_model.embeddings.position_embedding"))
        and isinstance(table, torch.nn.Embedding)
    ]
    return min(
        (each.num_embeddings - (0 if each.padding_idx is None else each.padding_idx + 1) for each in tables),
        default=None,
    )


def length_limit(model: Any, tokenizer: Any) -> int | None:
    limits = [getattr(model.config, name, None) for name in ("max_position_embeddings", "n_positions")]
    limits += [getattr(tokenizer, "model_max_length", None), position_limit(model)]
    return min((limit for limit in limits if isinstance(limit, int) and 0 < limit < NO_LIMIT), default=None)


def backend_of(tokenizer: Any) -> Any:
    """None for a tokenizer that transformers has only in Python."""
    if type(tokenizer).__name__ == "SiglipTokenizer":
        # Imported here, because it needs sentencepiece.
        from .siglip import siglip_backend

        return siglip_backend(tokenizer)
    backend = getattr(tokenizer, "backend_tokenizer", None)
    if type(tokenizer).__name__ == "CLIPTokenizer":
        # transformers turns the mark at the end of each word into a space in Python, which a file cannot hold.
        backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        spaces = [decoders.Replace(backend.model.end_of_word_suffix, " "), decoders.Replace(Regex(r"\A\s+|\s+\z"), "")]
        backend.decoder = decoders.Sequence([backend.decoder, *spaces])
    return backend


def cleans_up_spaces(tokenizer: Any) -> bool:
    """Whether transformers does so depends on the kind of tokenizer as well as on its setting."""
    with mock.patch.object(tokenizer, "clean_up_tokenization", create=True) as clean_up:
        tokenizer.decode([0])
    return clean_up.called


def add_tokenizer(
    archive: Archive, source: Source, tokenizer: Any, max_length: int | None, takes_pairs: bool = False
) -> bool:
    """Returns whether the file holds it."""
    backend = backend_of(tokenizer) if source.wants_tokenizer else None
    if backend is None:
        say("The file will hold no tokenizer, so it takes token ids only.")
        return False
    max_length = max_length if max_length and max_length < NO_LIMIT else None
    special = {name: str(token) for name, token in tokenizer.special_tokens_map.items() if name.endswith("_token")}
    templates = tokenizer.chat_template
    named = templates if isinstance(templates, dict) else {"default": templates}
    template = named.get("default")
    for_tools = {"tool_use_chat_template": named["tool_use"]} if "tool_use" in named else {}
    archive.files["tokenizer.json"] = backend.to_str()
    archive.files["tokenizer_config.json"] = json.dumps({**special, "chat_template": template, **for_tools})
    archive.manifest["text"] = {
        "maxLength": max_length,
        "truncationSide": tokenizer.truncation_side,
        "cleanUpSpaces": cleans_up_spaces(tokenizer),
    }
    checks = archive.checks["texts"]
    for text in SAMPLE_TEXTS:
        ids = tokenizer(text)["input_ids"]
        decoded = tokenizer.decode(ids, skip_special_tokens=True) if tokenizer.is_fast else None
        checks.append({"text": text, "ids": ids, "decoded": decoded})
    for pair in (SAMPLE_TEXTS[1], "") if takes_pairs and tokenizer.is_fast else ():
        ids = tokenizer([SAMPLE_TEXTS[0]], [pair], truncation=bool(max_length), max_length=max_length)["input_ids"][0]
        checks.append({"text": SAMPLE_TEXTS[0], "pair": pair, "ids": ids})
    # A reranker's template takes only its own roles, and is compared where it is used.
    if template and not takes_pairs:
        chat = tokenizer.apply_chat_template(SAMPLE_CHAT, add_generation_prompt=True, return_dict=True)
        checks.append({"text": SAMPLE_CHAT, "ids": chat["input_ids"]})
    return True


def made_up_ids(config: Any, *shape: int) -> Tensor:
    """Random ids from the middle of the vocabulary. Its two ends hold special tokens, which some models act on."""
    size = config.get_text_config().vocab_size
    return torch.randint(size // 8, size // 2, shape)


def padded_text(config: Any, lengths: list[int], has_types: bool = False, pads_left: bool = False) -> dict[str, Tensor]:
    mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    ids = made_up_ids(config, *mask.shape)
    end = getattr(config, "eos_token_id", None)
    # Some classifiers read their answer at the end token. SigLIP's config names one that its vocabulary lacks.
    if isinstance(end, int) and end < config.get_text_config().vocab_size:
        ids[range(len(lengths)), [length - 1 for length in lengths]] = end
    text = {"input_ids": ids.masked_fill(~mask, pad_id(config)), "attention_mask": mask.long()}
    if has_types:
        kinds = getattr(config, "type_vocab_size", 1) or 1
        text["token_type_ids"] = torch.randint(kinds, mask.shape) * mask
    return {name: each.flip(1) for name, each in text.items()} if pads_left else text


def pad_id(config: Any) -> int:
    return getattr(config, "pad_token_id", None) or 0
