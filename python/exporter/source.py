"""A model's repository on the hub, or its folder."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.utils import cached_file

from .adapters import ADAPTER_CONFIG, merge_adapter, without_adapter
from .refusal import Refusal, first_line

TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "vocab.txt", "vocab.json", "spiece.model")


def causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


class Source:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.name: str = arguments.name
        self.dtype = getattr(torch, arguments.dtype)
        self.is_folder = Path(self.name).is_dir()
        self.revision = arguments.revision
        self.wants_tokenizer = not arguments.no_tokenizer
        self.trusts_code = arguments.trust_remote_code
        # The model's own files are at `base`. Only with an adapter does that differ from `name`.
        self.base = self.name
        self.adapter = self.read_adapter_config()
        if self.adapter is not None:
            is_complete = self.is_folder and self.path("config.json") is not None
            self.base = without_adapter(self.name) if is_complete else self.adapter["base_model_name_or_path"]
        self.config = self.load(transformers.AutoConfig)

    @property
    def title(self) -> str:
        """The name to put in the manifest. A folder's whole path would give away details of this machine."""
        return Path(self.name).resolve().name if self.is_folder else self.name

    def read_adapter_config(self) -> Any:
        try:
            return self.json(ADAPTER_CONFIG)
        except OSError:
            # The hub has no such model or cannot be reached, which loading the config will explain.
            return None

    def revision_of(self, place: str) -> str | None:
        return self.revision if place == self.name else None

    def load(self, kind: Any, place: str | None = None, **options: Any) -> Any:
        place = place or self.base
        try:
            revision = self.revision_of(place)
            return kind.from_pretrained(place, revision=revision, trust_remote_code=self.trusts_code, **options)
        except ModuleNotFoundError:
            raise
        except Exception as error:
            raise self.explain(error, place) from error

    def model(self, kind: Any, unused: tuple[str, ...] = ()) -> Any:
        """Refuses a checkpoint that lacks weights, which transformers would fill with random numbers."""
        model, report = self.load(kind, dtype=self.dtype, output_loading_info=True)
        missing = sorted(key for key in report["missing_keys"] if not key.startswith(unused))
        if self.adapter is not None:
            merge_adapter(model, self.name, self.revision, self.adapter)
            replaced = self.adapter.get("modules_to_save") or []
            missing = [key for key in missing if not any(f".{name}." in f".{key}" for name in replaced)]
        if missing:
            made_for = ", ".join(self.config.architectures or ["another task"])
            raise Refusal(f"{self.name} has no weights for {missing[0]}. It was saved for {made_for}: check --task.")
        return model.eval().requires_grad_(False)

    def tokenizer(self) -> Any:
        """None where there are no tokenizer files, in which case transformers would make up an empty tokenizer."""
        for place in (self.name, self.base) if self.wants_tokenizer else ():
            if any(self.path_in(place, file) for file in TOKENIZER_FILES):
                return self.load(transformers.AutoTokenizer, place)
        return None

    def path_in(self, place: str, file: str) -> str | None:
        if Path(place).is_dir():
            return str(Path(place, file)) if Path(place, file).is_file() else None
        return cached_file(place, file, revision=self.revision_of(place), _raise_exceptions_for_missing_entries=False)

    def path(self, file: str) -> str | None:
        return self.path_in(self.name, file) or self.path_in(self.base, file)

    def json(self, file: str) -> Any:
        path = self.path(file)
        return None if path is None else json.loads(Path(path).read_text(encoding="utf-8"))

    def explain(self, error: Exception, place: str) -> Exception:
        name = self.name if place == self.name else f"{place}, the base model of the adapter {self.name},"
        kinds = " ".join(type(cause).__name__ for cause in causes(error))
        statuses = {getattr(getattr(cause, "response", None), "status_code", None) for cause in causes(error)}
        if "trust_remote_code" in str(error):
            return Refusal(f"{name} needs its own Python code. If you trust it, add --trust-remote-code.")
        if isinstance(error, ImportError) and "timm" in str(error):
            return ModuleNotFoundError(name="timm")
        if "RevisionNotFound" in kinds:
            return Refusal(f"{name} has no revision {self.revision}.")
        if "HFValidationError" in kinds or statuses & {401, 403, 404}:
            fix = "Check the name; a private or gated model also needs HF_TOKEN."
            return Refusal(f"{name} is neither a folder nor a model that the hub offers. {fix}")
        if any(kind in kinds for kind in ("Connect", "Timeout", "Offline", "Proxy", "LocalEntryNotFound")):
            return Refusal(f"{name} is not a folder or in the hub's cache, and the hub cannot be reached.")
        if Path(place).is_dir() and self.path_in(place, "config.json") is None:
            return Refusal(f"{name} has no config.json. Give a folder that save_pretrained wrote.")
        return Refusal(f"{name} cannot be loaded: {first_line(error)}")
