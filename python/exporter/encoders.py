"""The tasks that read a text once: embeddings, classification, reranking and token classification."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
import transformers
from tokenizers import normalizers
from torch import Tensor
from torch.export import Dim

from .archive import ANY, Archive, say
from .pooling import Pooling
from .source import Source
from .tokens import add_tokenizer, length_limit, pad_id, padded_text, position_limit

Finish = Callable[[Any, Tensor], dict[str, Tensor]]


class TextModel(torch.nn.Module):
    """`finish` turns the model's output and the attention mask into the result."""

    def __init__(self, model: Any, finish: Finish) -> None:
        super().__init__()
        self.model = model
        self.finish = finish

    def forward(self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Any = None) -> dict[str, Tensor]:
        types = {} if token_type_ids is None else {"token_type_ids": token_type_ids}
        return self.finish(self.model(input_ids=input_ids, attention_mask=attention_mask, **types), attention_mask)


class Embedding(torch.nn.Module):
    def __init__(self, pooling: Pooling) -> None:
        super().__init__()
        self.pooling = pooling

    def forward(self, output: Any, mask: Tensor) -> dict[str, Tensor]:
        return {"embedding": self.pooling(output.last_hidden_state, mask)}


def labels_of(config: Any) -> list[str]:
    return [str(config.id2label[index]) for index in range(config.num_labels)]


def with_probabilities(config: Any, logits: Tensor) -> dict[str, Tensor]:
    """As transformers' pipelines choose between softmax and sigmoid."""
    logits = logits.float()
    if config.problem_type == "regression":
        return {"logits": logits}
    are_apart = config.problem_type == "multi_label_classification" or config.num_labels == 1
    return {"logits": logits, "probabilities": logits.sigmoid() if are_apart else logits.softmax(-1)}


def add_text_model(archive: Archive, module: TextModel, tokenizer: Any, max_length: int | None = None) -> None:
    config = module.model.config
    config.use_cache = False
    if tokenizer is None:
        has_types = getattr(config, "type_vocab_size", 0) > 1
    else:
        has_types = "token_type_ids" in tokenizer.model_input_names
    has_types = has_types and "token_type_ids" in inspect.signature(module.model.forward).parameters
    positions = position_limit(module.model)
    limit = min(max_length, positions or max_length) if max_length else length_limit(module.model, tokenizer)
    # On a GPU, a position beyond the table would break the device for every model in the process.
    tokens = Dim.DYNAMIC(max=positions) if positions else ANY

    example = padded_text(config, [7, 4, 5], has_types)
    archive.add("forward", module, example, dict.fromkeys(example, {0: ANY, 1: tokens}))
    for lengths in ([3], [12, 2], [min(limit or 70, 70) - 2, 9, 2, 6]):
        request = padded_text(config, lengths, has_types)
        archive.expect("forward", request, module(**request))
    rules = {name: {"pad": pad_id(config) if name == "input_ids" else 0} for name in example}
    archive.manifest["batching"] = {"forward": rules}
    add_tokenizer(archive, tokenizer, limit, takes_pairs=True)


def embeddings(archive: Archive, source: Source) -> None:
    # Sentence encoders are saved without BERT's pooler, which they do not use.
    kind = transformers.AutoModelForTextEncoding if source.config.is_encoder_decoder else transformers.AutoModel
    model = source.model(kind, unused=("pooler.",))
    settings = source.json("sentence_bert_config.json") or {}
    tokenizer = source.tokenizer()
    if tokenizer is not None and settings.get("do_lower_case"):
        backend = tokenizer.backend_tokenizer
        backend.normalizer = normalizers.Sequence([normalizers.Lowercase(), *filter(None, [backend.normalizer])])
    prompts = source.json("config_sentence_transformers.json") or {}
    if name := prompts.get("default_prompt_name"):
        say(f"sentence-transformers puts {prompts['prompts'][name]!r} before each text. Do so too.")
    add_text_model(archive, TextModel(model, Embedding(Pooling(source))), tokenizer, settings.get("max_seq_length"))


def classification(archive: Archive, source: Source) -> None:
    model = source.model(transformers.AutoModelForSequenceClassification)
    module = TextModel(model, lambda output, _: with_probabilities(model.config, output.logits))
    add_text_model(archive, module, source.tokenizer())
    archive.manifest["labels"] = labels_of(model.config)


def reranking(archive: Archive, source: Source) -> None:
    def score(output: Any, _: Tensor) -> dict[str, Tensor]:
        logits = output.logits.float()
        return {"scores": logits[:, 0] if logits.shape[1] == 1 else logits.softmax(-1)[:, -1]}

    model = source.model(transformers.AutoModelForSequenceClassification)
    add_text_model(archive, TextModel(model, score), source.tokenizer())


def token_classification(archive: Archive, source: Source) -> None:
    model = source.model(transformers.AutoModelForTokenClassification)
    module = TextModel(
        model, lambda output, _: {"logits": output.logits.float(), "probabilities": output.logits.float().softmax(-1)}
    )
    add_text_model(archive, module, source.tokenizer())
    archive.manifest["labels"] = labels_of(model.config)
    archive.manifest["batching"]["forward"]["result.*"] = {"trimTo": "input_ids"}
