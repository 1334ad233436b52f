"""The ways to turn a user's model into a graph, the best first."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx.experimental import _config as symbolic_config

from .archive import drop_unused_weights, say
from .calls import Call, why_not_exportable
from .user_code import users_frames


@dataclasses.dataclass
class Way:
    name: str
    capture: Callable[[], Any]


def export_program(model: nn.Module, calls: list[Call], traced: Call, allows_one: bool) -> torch.export.ExportedProgram:
    """With `allows_one`, the trace does not assume that a dynamic size is at least 2."""
    others = torch.export.AdditionalInputs()
    for call in calls:
        others.add(*call.copied())
    args, kwargs = traced.copied()
    with symbolic_config.patch(backed_size_oblivious=allows_one):
        program = torch.export.export(model, args, kwargs, dynamic_shapes=others.dynamic_shapes(model, args, kwargs))
    drop_unused_weights(program)
    program.example_inputs = None
    for module in program.graph_module.modules():
        for node in module.graph.nodes if isinstance(module, torch.fx.GraphModule) else []:
            node.meta["stack_trace"] = users_frames(node.meta.get("stack_trace") or "")
    return program


def script_module(model: nn.Module, calls: list[Call]) -> Any:
    # PyTorch 2.16 has only this private name.
    from torch.jit._script import script

    scripted = script(model)
    tensors = {each.name for each in scripted.forward.schema.arguments if str(each.type) == "Tensor"}
    for call in calls:
        for name, value in call.bound.arguments.items():
            if name in tensors and not isinstance(value, Tensor):
                inferred = torch._C._jit_try_infer_type(value)
                hint = f", as in {name}: {inferred.type().annotation_str}" if inferred.success() else ""
                raise TypeError(f"TorchScript takes {name} for a tensor. Annotate it{hint}.")
    return scripted


def traces_for(calls: list[Call]) -> list[tuple[Call, bool]]:
    """A trace holds only for the sizes that take the same branches as its example, so a second one is on offer."""
    varying = [len(set(sizes)) > 1 for sizes in zip(*(call.sizes() for call in calls))]

    def small_sizes(call: Call) -> int:
        return sum(varies and size < 2 for varies, size in zip(varying, call.sizes()))

    # torch.export takes a size of 0 or 1 for a constant, so it starts with the example that has the fewest.
    first = min(calls, key=small_sizes)
    largest = max(calls, key=lambda call: sum(call.sizes()))
    allows_one = [small_sizes(first) > 0, any(map(small_sizes, calls))]
    is_same = first is largest and allows_one[0] == allows_one[1]
    return list(zip([first] if is_same else [first, largest], allows_one))


def ways_for(model: nn.Module, calls: list[Call]) -> list[Way]:
    scripting = Way("torch.jit.script", functools.partial(script_module, model, calls))
    if obstacle := "it is TorchScript already" if hasattr(model, "_c") else why_not_exportable(calls):
        say(f"The model will be scripted, since {obstacle}.")
        return [scripting]
    exports = [
        Way("torch.export", functools.partial(export_program, model, calls, *each)) for each in traces_for(calls)
    ]
    # An exported program accepts only the very strings that it saw.
    has_text = any(isinstance(leaf, str) for leaf in calls[0].leaves())
    return [scripting, *exports] if has_text else [*exports, scripting]
