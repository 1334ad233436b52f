"""Saves torch.export archives without traces of the machine, and records what PyTorch answers with them."""

import copy
import io
import json
import re
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch.export.pt2_archive._package import package_pt2

from models.support import Encoded


@dataclass
class Export:
    """A module, the arguments to export it with, and further calls to record."""

    module: torch.nn.Module
    example: tuple
    dynamic: Any = None
    calls: Sequence[tuple] = ()
    # Calls that Python's own loader rejects.
    refused: Sequence[tuple] = ()
    keywords: dict[str, Any] = field(default_factory=dict)
    decomposed: bool = False
    strict: bool = False

    def program(self) -> torch.export.ExportedProgram:
        module = copy.deepcopy(self.module).eval()
        program = torch.export.export(
            module, copy.deepcopy(self.example), self.keywords, dynamic_shapes=self.dynamic, strict=self.strict
        )
        return program.run_decompositions() if self.decomposed else program

    def answers(self) -> list[dict[str, Any]]:
        """What the eager module answers, call after call. It gets copies, since it may write to its arguments."""
        module = copy.deepcopy(self.module).eval()
        with torch.no_grad():
            return [
                {
                    "args": Encoded([*args, *self.keywords.values()]),
                    "result": Encoded(module(*copy.deepcopy(args), **self.keywords)),
                }
                for args in [self.example, *self.calls]
            ]


def without_paths(text: bytes) -> bytes:
    """Keeps, of each node's metadata, the innermost frame of its stack, with the bare name of the file."""

    def clean(entry: dict[str, Any]) -> dict[str, Any]:
        if "target" in entry and "metadata" in entry:
            frames = re.findall(r'File "(?:[^"]*/)?([^"]*", line .*\n.*)', entry["metadata"].get("stack_trace", ""))
            entry["metadata"] = {"stack_trace": f'File "{frames[-1]}'} if frames else {}
        return entry

    return json.dumps(json.loads(text, object_hook=clean)).encode()


def save_archive(programs: Mapping[str, Any], path: Path, extra_files: dict[str, str] | None = None) -> None:
    saved = io.BytesIO()
    package_pt2(saved, exported_programs=dict(programs), extra_files=extra_files)
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(path, "w") as archive:
        for name in source.namelist():
            if name.endswith("/serialization_id"):
                continue
            content = without_paths(source.read(name)) if "/models/" in name else source.read(name)
            is_text = name.endswith((".json", ".pt"))
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED if is_text else zipfile.ZIP_STORED)


def raises(call: Callable[..., Any], args: tuple) -> bool:
    try:
        call(*args)
    except Exception:
        return True
    return False


def record(export: Export, path: Path) -> dict[str, Any]:
    program = export.program()
    save_archive({"model": program}, path)
    for args in export.refused:
        if not raises(program.module(), args):
            raise ValueError(f"Python accepts a call of {path.stem} that is listed as refused")
    return {"calls": export.answers(), "refused": export.refused}
