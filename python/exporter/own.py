"""Exports a model that a function of the user's builds, with what varies between its examples left dynamic."""

import argparse
import contextlib
import copy
import importlib.util
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from . import loss
from .archive import MANIFEST_FILE, MANIFEST_VERSION, quietly, say
from .calls import Call, read_calls, register_records
from .capture import ways_for
from .compact import Compactor
from .examples import EXAMPLES_FILE, EXAMPLES_VERSION, KINDS, encode
from .refusal import Refusal
from .user_code import blamed_on_user, describe_failure

MAX_STORED_BYTES = 64 << 20


def build(file: Path, name: str) -> tuple[nn.Module, Any]:
    sys.path.insert(0, str(file.resolve().parent))
    spec = importlib.util.spec_from_file_location(file.stem.replace(".", "_"), file.resolve())
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # The file may read its own command line.
    sys.argv = [str(file)]
    with blamed_on_user(f"{file.name} failed", file):
        spec.loader.exec_module(module)
    if not callable(builder := getattr(module, name, None)):
        raise Refusal(f"{file.name} has no function {name}. Name one that builds the model, as in {file.name}:build.")
    with blamed_on_user(f"{name}() failed", file):
        built = builder()
    if not (isinstance(built, tuple | list) and len(built) == 2 and isinstance(built[0], nn.Module)):
        raise Refusal(
            f"{name}() must return a torch.nn.Module and a list of examples, as in: return model, [(x,), (y,)]"
        )
    return built[0].cpu().eval(), built[1]


@contextlib.contextmanager
def leaving_state(model: nn.Module) -> Iterator[None]:
    """Undoes what calls write to the model, so that the file starts from the state that was built."""
    attributes = [
        (
            vars(each),
            {key: copy.copy(item) if isinstance(item, list | dict) else item for key, item in vars(each).items()},
        )
        for each in model.modules()
    ]
    held = [item for own, _ in attributes for item in own.values() if isinstance(item, Tensor)]
    tensors = [(each, each.clone()) for each in [*model.buffers(), *held]]
    versions = [each._version for each in model.parameters()]
    try:
        yield
    finally:
        for own, before in attributes:
            own.clear()
            own.update(before)
        for tensor, start in tensors:
            if not tensor.equal(start):
                tensor.resize_as_(start).copy_(start)
    if versions != [each._version for each in model.parameters()]:
        raise Refusal("The model writes to a parameter as it runs. Make that tensor a buffer, with register_buffer.")


def answers_of(model: nn.Module, calls: list[Call], file: Path) -> list[Any]:
    answers = []
    with leaving_state(model):
        for number, call in enumerate(calls, 1):
            with blamed_on_user(f"The model fails on example {number}", file):
                result = call.apply(model)
            register_records(result)
            answers.append(encode(result))
    return answers


def capture(model: nn.Module, calls: list[Call], arguments: argparse.Namespace) -> Any:
    """Takes the first way from --first-way on that works. If Node finds fault with the file, it asks for the next."""
    ways = ways_for(model, calls)
    failures: dict[str, str] = {}
    for index, way in list(enumerate(ways))[arguments.first_way :]:
        try:
            with leaving_state(model), quietly(arguments.verbose):
                captured = way.capture()
        except Exception as error:
            failures.setdefault(
                way.name, describe_failure(f"{way.name} cannot take the model", error, arguments.file, model)
            )
            continue
        say("\n".join([*(text for name, text in failures.items() if name != way.name), f"Made with {way.name}."]))
        if index + 1 < len(ways):
            (arguments.folder / "next-way").write_text(str(index + 1))
        return captured
    raise Refusal("\n".join([*failures.values(), "docs/exporting.md says what torch.export and TorchScript can take."]))


def export_own(arguments: argparse.Namespace) -> None:
    file, folder = arguments.file, arguments.folder
    say(f"Building the model with {file.name}:{arguments.builder}")
    model, given = build(file, arguments.builder)
    torch.set_grad_enabled(False)
    calls = read_calls(model, given)
    random_state = torch.get_rng_state()
    answers = answers_of(model, calls, file)
    varies = not torch.get_rng_state().equal(random_state) and answers != answers_of(model, calls, file)
    captured = capture(model, calls, arguments)
    is_program = isinstance(captured, torch.export.ExportedProgram)
    if arguments.quantize and not is_program:
        raise Refusal("--quantize needs torch.export, and this model is scripted. Load the file with quantize instead.")
    if arguments.quantize:
        with leaving_state(model), loss.in_results(say, "forward", lambda: calls[0].apply(model), "the first example"):
            Compactor(arguments.quantize).compact(captured)
        answers = answers_of(model, calls, file)
    elif is_program:
        Compactor(None).compact(captured)
    stored = [
        {"method": "forward", "request": encode(call.request(is_program)), "result": answer}
        for call, answer in zip(calls, answers)
    ]
    header = {"version": EXAMPLES_VERSION, "dtype": precision_of(model), **({"varies": True} if varies else {})}
    text = json.dumps({**header, **{kind: [] for kind in KINDS}, "calls": stored})
    if len(text) > MAX_STORED_BYTES and not arguments.no_examples:
        raise Refusal(
            f"The examples and their answers take over {MAX_STORED_BYTES >> 20} MiB. Give fewer, or add --no-examples."
        )
    files = {} if arguments.no_examples else {EXAMPLES_FILE: text}
    if arguments.quantize:
        files[MANIFEST_FILE] = json.dumps({"version": MANIFEST_VERSION, "quantize": arguments.quantize})
    if is_program:
        torch.export.save(captured, folder / "model.pt2", extra_files=files)
    else:
        captured.save(str(folder / "model.pt2"), _extra_files=files)
    (folder / "examples.json").write_text(text)


def precision_of(model: nn.Module) -> str:
    dtypes = {str(each.dtype).removeprefix("torch.") for each in model.parameters()}
    return next((half for half in ("bfloat16", "float16") if half in dtypes), "float32")
