"""Chooses what to export a model as."""

import argparse
import importlib
from collections.abc import Mapping
from typing import Any

import torch
import transformers
from transformers.models.auto import modeling_auto

from .refusal import Refusal

if int(transformers.__version__.split(".")[0]) < 5 or torch.__version__ < "2.11":
    found = f"torch {torch.__version__} and transformers {transformers.__version__}"
    raise Refusal(f"Export needs torch 2.11 and transformers 5 or later, and this Python has {found}.")

from .archive import Archive, say
from .compact import Compactor
from .source import Source

# Each task's module and function. A module is imported only for its own tasks, since it may need further packages.
# lib/cli/export/tasks.ts has the same names.
TASKS = {
    "embeddings": ("sentences", "embeddings"),
    "image-embeddings": ("sentences", "embeddings"),
    "reranking": ("sentences", "reranking"),
    "text-classification": ("encoders", "classification"),
    "token-classification": ("encoders", "token_classification"),
    "image-classification": ("images", "image_classification"),
    "object-detection": ("detection", "object_detection"),
    "text-generation": ("decoders", "text_generation"),
    "text2text-generation": ("decoders", "text_to_text"),
    "automatic-speech-recognition": ("decoders", "speech_to_text"),
}
# By the model_type in config_sentence_transformers.json.
SENTENCE_TASKS = {"SentenceTransformer": "embeddings", "CrossEncoder": "reranking"}
ARCHITECTURES = {
    "text-classification": modeling_auto.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES,
    "token-classification": modeling_auto.MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING_NAMES,
    "image-classification": modeling_auto.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING_NAMES,
    "object-detection": modeling_auto.MODEL_FOR_OBJECT_DETECTION_MAPPING_NAMES,
    "automatic-speech-recognition": modeling_auto.MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING_NAMES,
    "text2text-generation": modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES,
    "text-generation": modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
}


def is_among(architecture: str | None, names: Mapping[str, Any]) -> bool:
    """transformers lists one class for each kind of model, or for some, such as LeViT, several."""
    return any(architecture in ([each] if isinstance(each, str) else each) for each in names.values())


def guess_task(source: Source) -> str:
    config = source.config
    if getattr(config, "pretrained_cfg", None):
        return "image-classification"
    kind = (source.json("config_sentence_transformers.json") or {}).get("model_type")
    if kind is not None and kind not in SENTENCE_TASKS:
        raise Refusal(f"{source.name} is a {kind}, and export knows only {' and '.join(SENTENCE_TASKS)}.")
    if kind is not None:
        return SENTENCE_TASKS[kind]
    saved_as = next(iter(config.architectures or []), None)
    task = next((task for task, names in ARCHITECTURES.items() if is_among(saved_as, names)), None)
    sees = is_among(saved_as, modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES)
    if task is None and sees and config.model_type in ARCHITECTURES["text-generation"]:
        say("The model can read pictures too, and the file will hold only its language model.")
        return "text-generation"
    if task == "text-classification" and config.num_labels == 1 and config.problem_type != "regression":
        return "reranking"
    if task != "text-classification" and source.path("modules.json"):
        return "embeddings"
    is_bare = is_among(saved_as, modeling_auto.MODEL_MAPPING_NAMES)
    if task is None and is_bare and source.is_for_pictures:
        return "image-embeddings"
    if task is None:
        is_for_a_task = saved_as and not is_bare
        problem = (
            f"is a {saved_as}, whose task export does not know" if is_for_a_task else "does not say what it is for"
        )
        raise Refusal(f"{source.name} {problem}. To export it for another, add --task with one of {', '.join(TASKS)}.")
    return task


def export_model(arguments: argparse.Namespace) -> None:
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    say(f"Reading {arguments.name}")
    source = Source(arguments)
    task = arguments.task or guess_task(source)
    if not arguments.task:
        say(f"The task is {task}.")
    manifest = {"task": task, "source": source.title, "dtype": arguments.dtype}
    if arguments.quantize:
        manifest["quantize"] = arguments.quantize
    archive = Archive(manifest, arguments.verbose, Compactor(arguments.quantize))
    module, function = TASKS[task]
    getattr(importlib.import_module(f".{module}", __package__), function)(archive, source)
    archive.save(arguments.folder, not arguments.no_examples)
