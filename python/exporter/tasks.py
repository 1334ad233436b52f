"""Chooses what to export a model as."""

import argparse

import torch
import transformers
from transformers.models.auto import modeling_auto

from .refusal import Refusal

if int(transformers.__version__.split(".")[0]) < 5 or torch.__version__ < "2.11":
    found = f"torch {torch.__version__} and transformers {transformers.__version__}"
    raise Refusal(f"Export needs torch 2.11 and transformers 5 or later, and this Python has {found}.")

from . import decoders, encoders, images
from .archive import Archive, say
from .source import Source

# lib/cli/export/tasks.ts has the same names.
TASKS = {
    "embeddings": encoders.embeddings,
    "text-classification": encoders.classification,
    "reranking": encoders.reranking,
    "token-classification": encoders.token_classification,
    "image-classification": images.image_classification,
    "text-generation": decoders.text_generation,
    "text2text-generation": decoders.text_to_text,
    "automatic-speech-recognition": decoders.speech_to_text,
}
ARCHITECTURES = {
    "text-classification": modeling_auto.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES,
    "token-classification": modeling_auto.MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING_NAMES,
    "image-classification": modeling_auto.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING_NAMES,
    "automatic-speech-recognition": modeling_auto.MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING_NAMES,
    "text2text-generation": modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES,
    "text-generation": modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
}


def guess_task(source: Source) -> str:
    config = source.config
    if getattr(config, "pretrained_cfg", None):
        return "image-classification"
    saved_as = next(iter(config.architectures or []), None)
    task = next((task for task, names in ARCHITECTURES.items() if saved_as in names.values()), None)
    sees = saved_as in modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES.values()
    if task is None and sees and config.model_type in ARCHITECTURES["text-generation"]:
        say("The model can read pictures too, and the file will hold only its language model.")
        return "text-generation"
    if task == "text-classification" and config.num_labels == 1 and config.problem_type != "regression":
        return "reranking"
    if task != "text-classification" and source.path("modules.json"):
        return "embeddings"
    if task is None:
        raise Refusal(f"{source.name} does not say what it is for. Add --task with one of {', '.join(TASKS)}.")
    return task


def export_model(arguments: argparse.Namespace) -> None:
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    say(f"Reading {arguments.name}")
    source = Source(arguments)
    task = arguments.task or guess_task(source)
    if not arguments.task:
        say(f"The task is {task}.")
    archive = Archive({"task": task, "source": source.title, "dtype": arguments.dtype}, arguments.verbose)
    TASKS[task](archive, source)
    archive.save(arguments.folder)
