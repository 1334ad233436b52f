"""A model's repository on the hub, or its folder."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.utils import cached_file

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
        self.options = {"revision": self.revision, "trust_remote_code": arguments.trust_remote_code}
        self.config = self.load(transformers.AutoConfig)

    @property
    def title(self) -> str:
        """What the file records. A folder's path would tell of the machine."""
        return Path(self.name).resolve().name if self.is_folder else self.name

    def load(self, kind: Any, **options: Any) -> Any:
        try:
            return kind.from_pretrained(self.name, **self.options, **options)
        except ModuleNotFoundError:
            raise
        except Exception as error:
            raise self.explain(error) from error

    def model(self, kind: Any, unused: tuple[str, ...] = ()) -> Any:
        """transformers fills weights that a checkpoint lacks with random numbers, which would export well."""
        model, report = self.load(kind, dtype=self.dtype, output_loading_info=True)
        missing = sorted(key for key in report["missing_keys"] if not key.startswith(unused))
        if missing:
            made_for = ", ".join(self.config.architectures or ["another task"])
            raise Refusal(f"{self.name} has no weights for {missing[0]}. It was saved for {made_for}: check --task.")
        return model.eval().requires_grad_(False)

    def tokenizer(self) -> Any:
        """None where there is none. transformers would make up an empty one."""
        has_files = self.wants_tokenizer and any(self.path(file) for file in TOKENIZER_FILES)
        return self.load(transformers.AutoTokenizer) if has_files else None

    def path(self, file: str) -> str | None:
        if self.is_folder:
            return str(Path(self.name, file)) if Path(self.name, file).is_file() else None
        return cached_file(self.name, file, revision=self.revision, _raise_exceptions_for_missing_entries=False)

    def json(self, file: str) -> Any:
        path = self.path(file)
        return None if path is None else json.loads(Path(path).read_text(encoding="utf-8"))

    def explain(self, error: Exception) -> Exception:
        kinds = " ".join(type(cause).__name__ for cause in causes(error))
        statuses = {getattr(getattr(cause, "response", None), "status_code", None) for cause in causes(error)}
        if "trust_remote_code" in str(error):
            return Refusal(f"{self.name} needs its own Python code. If you trust it, add --trust-remote-code.")
        if isinstance(error, ImportError) and "timm" in str(error):
            return ModuleNotFoundError(name="timm")
        if "RevisionNotFound" in kinds:
            return Refusal(f"{self.name} has no revision {self.revision}.")
        if "HFValidationError" in kinds or statuses & {401, 403, 404}:
            fix = "Check the name; a private or gated model also needs HF_TOKEN."
            return Refusal(f"{self.name} is neither a folder nor a model that the hub offers. {fix}")
        if any(kind in kinds for kind in ("Connect", "Timeout", "Offline", "Proxy", "LocalEntryNotFound")):
            return Refusal(f"{self.name} is not a folder or in the hub's cache, and the hub cannot be reached.")
        if self.is_folder and self.path("config.json") is None:
            return Refusal(f"{self.name} has no config.json. Give a folder that save_pretrained wrote.")
        return Refusal(f"{self.name} cannot be loaded: {first_line(error)}")
