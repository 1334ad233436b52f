"""A LoRA adapter, which is merged into the weights of its base model."""

import atexit
import shutil
import tempfile
from pathlib import Path
from typing import Any

import torch

from .archive import say
from .refusal import Refusal, first_line

ADAPTER_CONFIG = "adapter_config.json"


def without_adapter(folder: str) -> str:
    """A folder of links to all the other files.

    Given both at once, transformers reports only the adapter's missing weights, and not the base model's.
    """
    links = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, links)
    for file in Path(folder).iterdir():
        if not file.name.startswith("adapter_"):
            Path(links, file.name).symlink_to(file.resolve())
    return links


def merge_layers(model: torch.nn.Module) -> None:
    import peft

    for layer in [each for each in model.modules() if isinstance(each, peft.tuners.tuners_utils.BaseTunerLayer)]:
        base = layer.get_base_layer()
        if hasattr(base, "weight"):
            # An output layer may share its weight with the embedding, which the merge must not change.
            base.weight = torch.nn.Parameter(base.weight.clone(), requires_grad=False)
        layer.merge()


def merge_adapter(model: Any, name: str, revision: str | None, config: dict[str, Any]) -> None:
    fix = "Merge it in Python, and export the folder that save_pretrained then writes."
    if config.get("peft_type") != "LORA":
        raise Refusal(f"{name} has an adapter of type {config.get('peft_type')}, and export merges only LORA. {fix}")
    say("Merging the adapter")
    try:
        report = model.load_adapter(name, adapter_kwargs={"revision": revision})
        merge_layers(model)
    except Exception as error:
        raise Refusal(f"The adapter of {name} cannot be merged: {first_line(error)} {fix}") from error
    if report.missing_keys:
        raise Refusal(f"The adapter of {name} has no weights for {min(report.missing_keys)}: check --task.")
