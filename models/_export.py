"""Saves a tiny Hugging Face model with the package's own exporter."""

import argparse
import json
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from models.support import MODELS
from python.exporter.tasks import export_model


@contextmanager
def saved(name: str, *parts: Any) -> Iterator[Path]:
    """A temporary folder to which each part has been saved."""
    with tempfile.TemporaryDirectory() as scratch:
        for part in filter(None, parts):
            part.save_pretrained(str(Path(scratch, name)))
        yield Path(scratch, name)


def export_folder(folder: Path, area: str) -> Any:
    """Writes models/AREA/NAME.pt2, and returns the checks that the command would compare it with."""
    switches = {"trust_remote_code": False, "no_tokenizer": False, "verbose": False, "no_examples": True}
    options = {"task": None, "revision": None, "dtype": "float32", "quantize": None, **switches}
    export_model(argparse.Namespace(name=str(folder), folder=folder.parent, **options))
    target = MODELS / area / f"{folder.name}.pt2"
    with zipfile.ZipFile(folder.parent / "model.pt2") as whole, zipfile.ZipFile(target, "w") as small:
        for record in whole.namelist():
            if not record.endswith("/serialization_id"):
                method = zipfile.ZIP_DEFLATED if record.endswith(".json") else zipfile.ZIP_STORED
                small.writestr(zipfile.ZipInfo(record), whole.read(record), method)
    return json.loads((folder.parent / "examples.json").read_text())
