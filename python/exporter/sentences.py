"""Embeddings and reranking. What is exported is sentence-transformers' own modules, so their settings come along."""

import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

import sentence_transformers
import torch
import transformers
from sentence_transformers.sentence_transformer.modules import Pooling
from torch import Tensor

from .adapters import merge_layers
from .archive import Archive, say
from .encoders import Finish, TextModel, add_text_model
from .images import add_picture_model, pooled_pictures, sample_pictures
from .prompting import add_prompting
from .refusal import Refusal
from .source import Source
from .tokens import SAMPLE_TEXTS, add_tokenizer, position_limit

MODULES = (
    "Transformer",
    "CLIPModel",
    "Pooling",
    "WeightedLayerPooling",
    "Dense",
    "Dropout",
    "LayerNorm",
    "Normalize",
    "LogitScore",
)
# Sentence encoders are saved without BERT's pooler, which they do not use.
UNUSED = ("pooler.",)


def open_model(source: Source, kind: Any) -> Any:
    for module in source.json("modules.json") or []:
        package, _, name = module["type"].rpartition(".")
        if name not in MODULES or not package.startswith("sentence_transformers."):
            raise Refusal(f"modules.json lists {module['type']}, and export knows only {', '.join(MODULES)}.")
    with source.explaining():
        options = {"revision": source.revision, "trust_remote_code": source.trusts_code}
        model = kind(source.name, device="cpu", model_kwargs={"dtype": source.dtype}, **options)
    # sentence-transformers fills missing weights with random numbers, so they are looked for in a second load.
    source.model(type(model[0].model), UNUSED)
    if source.adapter is not None:
        merge_layers(model)
    model[0].model.config.use_cache = False
    return model.eval().requires_grad_(False)


@contextlib.contextmanager
def prompt_left_out(lengths: Tensor | None) -> Iterator[dict[str, int]]:
    """Pooling takes one prompt length as a Python int. This makes it take a length for each row, as a tensor."""
    if lengths is None:
        yield {}
        return

    def exclude(mask: Tensor, _: int) -> Tensor:
        return mask * (mask.cumsum(1) > lengths[:, None])

    with mock.patch.object(Pooling, "_exclude_prompt_from_mask", staticmethod(exclude)):
        yield {"prompt_length": 1}


def shortened(model: Any, features: dict[str, Tensor]) -> dict[str, Tensor]:
    return {"embedding": features["sentence_embedding"][:, : model.truncate_dim].float()}


class Sentences(torch.nn.Module):
    """Gives the modules what their own `preprocess` would."""

    def __init__(self, model: Any, sample: Any) -> None:
        super().__init__()
        self.model = model
        features = model.preprocess([sample])
        self.names = [name for name, value in features.items() if isinstance(value, Tensor)]
        self.constants = {name: value for name, value in features.items() if name not in self.names}
        is_padded = model[0].processing_kwargs.get("text", {}).get("padding") == "max_length"
        self.padded_length = features["input_ids"].shape[1] if is_padded else None

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Any = None, prompt_length: Any = None
    ) -> dict[str, Tensor]:
        given = {"input_ids": input_ids, "attention_mask": attention_mask, "token_type_ids": token_type_ids}
        given = {name: each for name, each in given.items() if each is not None}
        if self.padded_length:
            spare = (0, self.padded_length - input_ids.shape[1])
            given = {name: torch.nn.functional.pad(each, spare) for name, each in given.items()}
            pad = self.model[0].tokenizer.pad_token_id
            given["input_ids"] = given["input_ids"].masked_fill(given["attention_mask"] == 0, pad)
        features = {name: each for name, each in given.items() if name in self.names}
        with prompt_left_out(prompt_length) as prompt:
            return self.finish(self.model({**features, **self.constants, **prompt}))

    def finish(self, features: dict[str, Tensor]) -> dict[str, Tensor]:
        return shortened(self.model, features)


def relevance(logits: Tensor, activation: Any) -> dict[str, Tensor]:
    logits = logits.float().reshape(logits.shape[0], -1)
    if logits.shape[1] > 1:
        return dict.fromkeys(("scores", "relevance"), logits.softmax(-1)[:, -1])
    return {"scores": logits[:, 0], "relevance": activation(logits)[:, 0]}


class Pairs(Sentences):
    def finish(self, features: dict[str, Tensor]) -> dict[str, Tensor]:
        return relevance(features["scores"], self.model.activation_fn)


class Pictures(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixel_values: Tensor) -> dict[str, Tensor]:
        features = {"pixel_values": pixel_values.to(self.model.dtype), "modality": "image"}
        return shortened(self.model, self.model(features))


def add_sentences(archive: Archive, source: Source, module: Sentences, method: str, takes_pairs: bool) -> bool:
    """Returns whether the file can read text."""
    model, reader = module.model, module.model[0]
    # Some models state a length beyond their positions. Python would fail on such a text, and the file cuts it.
    reader.max_seq_length = min(reader.max_seq_length, position_limit(reader.model) or reader.max_seq_length)
    skips_prompt = any(isinstance(each, Pooling) and not each.include_prompt for each in model)
    extras = ["token_type_ids"] if "token_type_ids" in module.names else []
    if skips_prompt and any(model.prompts.values()) and "message" not in reader.modality_config:
        extras.append("prompt_length")
    pads_left = reader.transformer_task == "text-generation"
    add_text_model(archive, module, reader.model, extras, method, module.padded_length, pads_left)
    if not add_tokenizer(archive, source, reader.tokenizer, module.padded_length or reader.max_seq_length, True):
        return False
    add_prompting(archive, model, takes_pairs)
    return True


def add_bare_network(archive: Archive, model: Any, finish: Finish) -> None:
    """sentence-transformers cannot open a model that has no tokenizer."""
    has_types = getattr(model.config, "type_vocab_size", 0) > 1
    add_text_model(archive, TextModel(model, finish), model, ["token_type_ids"] if has_types else [])


def mean_of_tokens(archive: Archive, source: Source) -> None:
    def finish(output: Any, mask: Tensor) -> dict[str, Tensor]:
        features = {"token_embeddings": output.last_hidden_state.float(), "attention_mask": mask}
        return {"embedding": pooling(features)["sentence_embedding"]}

    say("The model does not say how it pools, so the embedding is the mean over its tokens, not normalised.")
    pooling = Pooling(1, "mean")
    kind = transformers.AutoModelForTextEncoding if source.config.is_encoder_decoder else transformers.AutoModel
    add_bare_network(archive, source.model(kind, UNUSED), finish)


def add_pictures(archive: Archive, source: Source, model: Any) -> None:
    reader, processor = model[0], source.image_processor()
    if hasattr(reader.processor, "image_processor"):
        reader.processor.image_processor = processor
    else:
        reader.processor = processor
    if not add_picture_model(archive, Pictures(model), processor, reader.model.config):
        return
    for file, picture in sample_pictures():
        vector = model.encode(picture, convert_to_tensor=True).float()
        archive.expect_task("embed", [file], [vector], "SentenceTransformer.encode")


def embeddings(archive: Archive, source: Source) -> None:
    if source.path("modules.json") is None:
        if source.is_for_pictures and not hasattr(source.config, "text_config"):
            return pooled_pictures(archive, source)
        if not source.has_tokenizer and not source.is_for_pictures:
            return mean_of_tokens(archive, source)
    model = open_model(source, sentence_transformers.SentenceTransformer)
    modalities = model[0].modality_config
    sees = "image" in modalities and "message" not in modalities
    archive.manifest["task"] = "image-embeddings" if sees else "embeddings"
    if sees:
        add_pictures(archive, source, model)
    if sees and not ("text" in modalities and source.has_tokenizer):
        return None
    if "siglip" in source.config.model_type:
        # SigLIP was trained on texts that are padded to its full length, and transformers' pipeline pads them too.
        length = source.config.text_config.max_position_embeddings
        model[0].processing_kwargs["text"] = {"padding": "max_length", "max_length": length}
    if not add_sentences(archive, source, Sentences(model, "a"), "text" if sees else "forward", takes_pairs=False):
        return None
    for name in [None, *(name for name, text in model.prompts.items() if text)]:
        texts = SAMPLE_TEXTS if name is None else SAMPLE_TEXTS[:2]
        vectors = [model.encode(text, prompt_name=name, convert_to_tensor=True).float() for text in texts]
        options = {"truncate": True, **({"prompt": name} if name else {})}
        archive.expect_task("embed", [texts, options], vectors, "SentenceTransformer.encode")
    return None


def reranking(archive: Archive, source: Source) -> None:
    if not source.has_tokenizer:
        network = source.model(transformers.AutoModelForSequenceClassification)
        add_bare_network(
            archive, network, lambda output, _: {"scores": relevance(output.logits, torch.sigmoid)["scores"]}
        )
        return
    model = open_model(source, sentence_transformers.CrossEncoder)
    if not add_sentences(archive, source, Pairs(model, ("a", "b")), "forward", takes_pairs=True):
        return
    query, passages = SAMPLE_TEXTS[1], [*SAMPLE_TEXTS, ""]
    options = {"activation_fn": torch.nn.Identity(), "apply_softmax": True} if model.num_labels > 1 else {}
    scores = [model.predict([(query, each)], **options).flatten()[-1].item() for each in passages]
    ranking = [{"index": index, "score": score} for index, score in enumerate(scores)]
    archive.expect_task("rerank", [query, passages, {"truncate": True}], ranking, "CrossEncoder.predict")
