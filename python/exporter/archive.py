"""What an export makes: the archive, and the eager model's answers, with which Node then compares the archive."""

import contextlib
import copy
import io
import json
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch.export import Dim, ExportedProgram
from torch.export.graph_signature import InputKind
from torch.export.pt2_archive._package import package_pt2

from . import loss
from .compact import Compactor
from .examples import EXAMPLES_FILE, EXAMPLES_VERSION, KINDS, encode, within
from .refusal import Refusal, first_line

MANIFEST_FILE = "libtorch-node.json"
MANIFEST_VERSION = 2
# The export is compared with all its examples, and the file keeps this much of them.
MAX_STORED_BYTES = 1 << 20
# Lets PyTorch work out each size's range. Unlike Dim.AUTO, it fails where the model would fix the size.
ANY = Dim.DYNAMIC


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def quietly(verbose: bool) -> contextlib.AbstractContextManager[Any]:
    """On a failure PyTorch prints the graph so far."""
    return contextlib.nullcontext() if verbose else contextlib.redirect_stderr(io.StringIO())


def drop_unused_weights(program: ExportedProgram) -> None:
    """Each program is saved with all its module's weights, so an encoder and a decoder would each hold both."""
    # These assertions only repeat a dtype that torch.export saw, and they would keep unused nodes alive.
    for node in program.graph.find_nodes(op="call_function", target=torch.ops.aten._assert_tensor_metadata.default):
        program.graph.erase_node(node)
    # Attention may apply dropout, so PyTorch counts it as random and by default keeps it even when it is unused.
    program.graph.eliminate_dead_code(lambda node: node.is_impure(impure_random=False))
    placeholders = [node for node in program.graph.nodes if node.op == "placeholder"]
    specs = program.graph_signature.input_specs
    for node, spec in list(zip(placeholders, specs)):
        if spec.kind == InputKind.PARAMETER and not node.users:
            program.graph.erase_node(node)
            specs.remove(spec)
            del program.state_dict[spec.target]
    program.graph_module.recompile()


def allow_one_row(program: ExportedProgram) -> None:
    """torch.export takes every dynamic size for at least 2, and may conclude the same of a size that depends on data.

    BART's classifier counts the end tokens of all rows, and the assertion of that would refuse a single row.
    """
    for node in program.graph.find_nodes(op="call_function", target=torch.ops.aten._assert_scalar.default):
        if re.search(r"expression u\d+ >= 2 on node", node.args[1]):
            program.graph.erase_node(node)


def use_builtin_grouped_mm(program: ExportedProgram) -> None:
    """A mixture of experts multiplies each token by its chosen experts alone, in one grouped product.

    PyTorch can run that product in any dtype, but can trace it only in bfloat16. So transformers traces an operator of
    its own in its place, which exists only in Python.
    """
    for node in program.graph.nodes:
        if str(node.target) == "transformers.grouped_mm_fallback.default":
            node.target = torch.ops.aten._grouped_mm.default
    program.graph_module.recompile()


def drop_origins(program: ExportedProgram) -> None:
    """Stack traces hold paths of the exporting machine, and the example inputs may be large."""
    program.example_inputs = None
    for module in program.graph_module.modules():
        for node in module.graph.nodes if isinstance(module, torch.fx.GraphModule) else []:
            for key in ("stack_trace", "from_node", "source_fn_stack"):
                node.meta.pop(key, None)


@dataclass
class Archive:
    manifest: dict[str, Any]
    verbose: bool
    compactor: Compactor
    programs: dict[str, ExportedProgram] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    checks: dict[str, list[Any]] = field(default_factory=lambda: {kind: [] for kind in KINDS})

    def add(self, method: str, module: torch.nn.Module, example: dict[str, Any], axes: dict[str, Any]) -> None:
        """With --quantize this rounds the module's weights, so work out the expected answers after it."""
        say(f"Exporting {method}")
        try:
            with quietly(self.verbose):
                program = torch.export.export(module.eval(), (), example, dynamic_shapes=axes)
        except Exception as error:
            fix = "Add --verbose to see where, or export it by hand as docs/exporting.md shows."
            raise Refusal(f"torch.export cannot export this architecture: {first_line(error)} {fix}") from error
        allow_one_row(program)
        drop_unused_weights(program)
        use_builtin_grouped_mm(program)
        drop_origins(program)
        measuring = loss.in_results(say, method, lambda: module(**copy.deepcopy(example)))
        with measuring if self.compactor.kind else contextlib.nullcontext():
            self.compactor.compact(program)
        self.programs["model" if method == "forward" else method] = program

    def expect(self, method: str, request: dict[str, Any], result: Any) -> None:
        self.checks["calls"].append({"method": method, "request": request, "result": result})

    def expect_task(self, task: str, arguments: list[Any], result: Any, reference: str) -> None:
        """What a method of `libtorch-node/tasks`, such as `embed`, must give for raw input. Files are `bytes`.

        `reference` names what gave the result, such as "SentenceTransformer.encode".
        """
        self.checks["tasks"].append({"task": task, "arguments": arguments, "result": result, "reference": reference})

    def save(self, folder: Path, stores_examples: bool) -> None:
        examples = {"version": EXAMPLES_VERSION, "dtype": self.manifest["dtype"], **encode(self.checks)}
        files = {**self.files, MANIFEST_FILE: json.dumps({"version": MANIFEST_VERSION, **self.manifest})}
        if stores_examples:
            files[EXAMPLES_FILE] = json.dumps(within(examples, MAX_STORED_BYTES))
        with (folder / "model.pt2").open("wb") as file:
            package_pt2(file, exported_programs=self.programs, extra_files=files)
        (folder / "examples.json").write_text(json.dumps(examples))
