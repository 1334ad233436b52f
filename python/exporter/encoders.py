"""Models that read a text once, and the two tasks of that kind that transformers has a pipeline for."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch import Tensor
from torch.export import Dim

from .archive import ANY, Archive
from .source import Source
from .substitutes import masks_by_broadcasting
from .tokens import SAMPLE_TEXTS, add_tokenizer, length_limit, pad_id, padded_text, position_limit

Finish = Callable[[Any, Tensor], dict[str, Tensor]]
# A token's label is compared only where its probability leads by more than rounding could change.
SURE_LEAD = {torch.float32: 1e-3, torch.float16: 0.1, torch.bfloat16: 0.5}


class TextModel(torch.nn.Module):
    """`finish` turns the model's output and the attention mask into the result."""

    def __init__(self, model: Any, finish: Finish) -> None:
        super().__init__()
        self.model = model
        self.finish = finish
        model.config.use_cache = False

    def forward(self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Any = None) -> dict[str, Tensor]:
        types = {} if token_type_ids is None else {"token_type_ids": token_type_ids}
        return self.finish(self.model(input_ids=input_ids, attention_mask=attention_mask, **types), attention_mask)


def labels_of(config: Any) -> list[str]:
    return [str(config.id2label[index]) for index in range(config.num_labels)]


def with_probabilities(config: Any, logits: Tensor) -> dict[str, Tensor]:
    """As transformers' pipelines choose between softmax and sigmoid."""
    logits = logits.float()
    if config.problem_type == "regression":
        return {"logits": logits}
    are_apart = config.problem_type == "multi_label_classification" or config.num_labels == 1
    return {"logits": logits, "probabilities": logits.sigmoid() if are_apart else logits.softmax(-1)}


def add_text_model(
    archive: Archive,
    module: torch.nn.Module,
    model: Any,
    extras: list[str],
    method: str = "forward",
    max_length: int | None = None,
    pads_left: bool = False,
) -> None:
    """`module` wraps the transformers `model`. It takes `extras` besides the ids and the mask."""
    config = model.config.get_text_config()
    positions = max_length or position_limit(model)
    # On a GPU, a position beyond the table would break the device for every model in the process.
    tokens = Dim.DYNAMIC(max=positions) if positions else ANY

    def request(lengths: list[int]) -> dict[str, Tensor]:
        lengths = [min(length, positions or length) for length in lengths]
        text = padded_text(config, lengths, "token_type_ids" in extras, pads_left)
        return {**text, "prompt_length": torch.tensor(lengths) // 2} if "prompt_length" in extras else text

    example = request([7, 4, 5])
    with masks_by_broadcasting():
        axes = {name: dict(enumerate([ANY, tokens][: each.dim()])) for name, each in example.items()}
        archive.add(method, module, example, axes)
    for given in map(request, ([3], [12, 2], [68, 9, 2, 6])):
        archive.expect(method, given, module(**given))
    side = {"padSide": "left"} if pads_left else {}
    padded = [name for name, each in example.items() if each.dim() == 2]
    rules = {name: {"pad": pad_id(config) if name == "input_ids" else 0, **side} for name in padded}
    archive.manifest["batching"] = {method: rules}


def add_labelling(archive: Archive, source: Source, module: TextModel) -> Any:
    """Returns the tokenizer, if the file holds it."""
    model, tokenizer = module.model, source.tokenizer()
    if tokenizer is None:
        has_types = getattr(model.config, "type_vocab_size", 0) > 1
    else:
        has_types = "token_type_ids" in tokenizer.model_input_names
    has_types = has_types and "token_type_ids" in inspect.signature(model.forward).parameters
    add_text_model(archive, module, model, ["token_type_ids"] if has_types else [])
    archive.manifest["labels"] = labels_of(model.config)
    limit = length_limit(model, tokenizer)
    if not add_tokenizer(archive, source, tokenizer, limit, takes_pairs=True):
        return None
    tokenizer.model_max_length = limit or tokenizer.model_max_length
    return tokenizer


def classification(archive: Archive, source: Source) -> None:
    model = source.model(transformers.AutoModelForSequenceClassification)
    module = TextModel(model, lambda output, _: with_probabilities(model.config, output.logits))
    if (tokenizer := add_labelling(archive, source, module)) is None:
        return
    pipeline = transformers.pipeline("text-classification", model, tokenizer=tokenizer, device="cpu")
    for text in SAMPLE_TEXTS:
        options = {"topK": model.config.num_labels, "truncate": True}
        best = pipeline([text], top_k=5, truncation=True)[0]
        archive.expect_task("classify", [text, options], best, "transformers' pipeline")


def token_classification(archive: Archive, source: Source) -> None:
    model = source.model(transformers.AutoModelForTokenClassification)
    module = TextModel(
        model, lambda output, _: {"logits": output.logits.float(), "probabilities": output.logits.float().softmax(-1)}
    )
    tokenizer = add_labelling(archive, source, module)
    archive.manifest["batching"]["forward"]["result.*"] = {"trimTo": "input_ids"}
    if tokenizer is None or not tokenizer.is_fast:
        return
    options = {"tokenizer": tokenizer, "aggregation_strategy": "simple", "device": "cpu"}
    pipeline = transformers.pipeline("token-classification", model, **options)
    for text in SAMPLE_TEXTS:
        inputs = tokenizer(text, return_tensors="pt")
        if inputs["input_ids"].shape[1] > tokenizer.model_max_length:
            continue
        best = model(**inputs).logits.float().softmax(-1).sort(descending=True).values
        if (best[..., :1] - best[..., 1:2] > SURE_LEAD[model.dtype]).all():
            entities = [
                {
                    "label": each["entity_group"],
                    "score": float(each["score"]),
                    "text": text[each["start"] : each["end"]],
                }
                for each in pipeline(text)
            ]
            archive.expect_task("entities", [text], entities, "transformers' pipeline")
