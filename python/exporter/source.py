"""A model's repository on the hub, or its folder."""

import argparse
import contextlib
import importlib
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
        self.adapter = self.json_if_reachable(ADAPTER_CONFIG)
        # Older sentence-transformers models keep their network in a folder of its own.
        self.subfolder = (self.json_if_reachable("modules.json") or [{"path": ""}])[0]["path"]
        if self.adapter is not None:
            # Without peft, transformers would leave the adapter out in silence.
            importlib.import_module("peft")
            is_complete = self.is_folder and self.path("config.json") is not None
            self.base = without_adapter(self.name) if is_complete else self.adapter["base_model_name_or_path"]
        self.config = self.load(transformers.AutoConfig)

    @property
    def title(self) -> str:
        """The name to put in the manifest. A folder's whole path would give away details of this machine."""
        return Path(self.name).resolve().name if self.is_folder else self.name

    @property
    def has_tokenizer(self) -> bool:
        return self.tokenizer_place() is not None

    @property
    def is_for_pictures(self) -> bool:
        return any(hasattr(self.config, name) for name in ("num_channels", "vision_config", "pretrained_cfg"))

    def json_if_reachable(self, file: str) -> Any:
        try:
            return self.json(file)
        except OSError:
            # The hub has no such model or cannot be reached, which loading the config will explain.
            return None

    def revision_of(self, place: str) -> str | None:
        return self.revision if place == self.name else None

    @contextlib.contextmanager
    def explaining(self, place: str | None = None) -> Iterator[None]:
        """Words a failure to load something for the user."""
        try:
            yield
        except ModuleNotFoundError:
            raise
        except Exception as error:
            raise self.explain(error, place or self.name) from error

    def load(self, kind: Any, place: str | None = None, **options: Any) -> Any:
        place = place or self.base
        with self.explaining(place):
            where = {"revision": self.revision_of(place), "subfolder": self.subfolder}
            return kind.from_pretrained(place, trust_remote_code=self.trusts_code, **where, **options)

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

    def tokenizer_place(self) -> str | None:
        files = [str(Path(self.subfolder, file).as_posix()) for file in TOKENIZER_FILES]
        return next(
            (place for place in (self.name, self.base) if any(self.path_in(place, each) for each in files)), None
        )

    def tokenizer(self) -> Any:
        """None where there are no tokenizer files, in which case transformers would make up an empty tokenizer."""
        place = self.tokenizer_place() if self.wants_tokenizer else None
        return self.load(transformers.AutoTokenizer, place) if place else None

    def has_processor(self, part: str) -> bool:
        """transformers 5 saves a processor's parts, such as its feature_extractor, inside processor_config.json."""
        own, joint = (Path(self.subfolder, f"{name}_config.json").as_posix() for name in ("preprocessor", "processor"))
        return self.path(own) is not None or part in (self.json(joint) or {})

    def image_processor(self) -> Any:
        """The one that resizes with Pillow, so that the file does not depend on whether torchvision is installed."""
        if hasattr(self.config, "pretrained_cfg"):
            return self.load(transformers.AutoImageProcessor)
        return (
            self.load(transformers.AutoImageProcessor, backend="pil") if self.has_processor("image_processor") else None
        )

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
        lacking = [package for package in ("timm", "sentencepiece", "protobuf") if package in str(error).lower()]
        if isinstance(error, ImportError) and lacking:
            return ModuleNotFoundError(name=lacking[0])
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
