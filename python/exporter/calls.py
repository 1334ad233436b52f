"""Reads the examples of a user's model as calls of its `forward`."""

import dataclasses
import inspect
import typing
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from .refusal import Refusal


@dataclasses.dataclass
class Call:
    bound: inspect.BoundArguments

    def copied(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """With tensors as Node passes them: dense, on the CPU, and each with memory of its own."""
        copies: tuple[tuple[Any, ...], dict[str, Any]] = pytree.tree_map_only(
            Tensor,
            lambda each: each.detach().cpu().clone(memory_format=torch.contiguous_format),
            (self.bound.args, self.bound.kwargs),
        )
        return copies

    def apply(self, model: nn.Module) -> Any:
        args, kwargs = self.copied()
        return model(*args, **kwargs)

    def leaves(self) -> list[Any]:
        return pytree.tree_leaves((self.bound.args, self.bound.kwargs))

    def sizes(self) -> list[int]:
        """What torch.export can leave dynamic: the tensors' sizes, and the ints."""
        shapes = [
            each.shape if isinstance(each, Tensor) else [each] if type(each) is int else [] for each in self.leaves()
        ]
        return [size for shape in shapes for size in shape]

    def request(self, is_exported: bool) -> Any:
        """An exported program has only the parameters that its example passed, in that order."""
        return [*self.bound.args, *self.bound.kwargs.values()] if is_exported else self.bound.arguments


def register_records(value: Any) -> None:
    """torch.export can save a dataclass or a NamedTuple only once its class has a name to be saved under."""
    kind = type(value)
    is_named_tuple = isinstance(value, tuple) and hasattr(value, "_fields")
    if kind not in pytree.SUPPORTED_SERIALIZED_TYPES:
        name = f"{kind.__module__}.{kind.__qualname__}"
        if is_named_tuple:
            pytree._register_namedtuple(kind, serialized_type_name=name)
        elif dataclasses.is_dataclass(value):
            torch.export.register_dataclass(kind, serialized_type_name=name)
    for item in pytree.tree_leaves(value, is_leaf=lambda each: each is not value):
        if item is not value:
            register_records(item)


def signature_of(model: nn.Module) -> inspect.Signature:
    if schema := getattr(model.forward, "schema", None):
        kind, empty = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
        defaults = {
            each.name: each.default_value if each.has_default_value() else empty for each in schema.arguments[1:]
        }
        return inspect.Signature([inspect.Parameter(name, kind, default=default) for name, default in defaults.items()])
    return inspect.signature(model.forward)


def bind(signature: inspect.Signature, example: Any, lists_are_arguments: bool) -> inspect.BoundArguments:
    """A tuple holds the arguments by position, and a dict by name. Failing that, the example is the one argument."""
    try:
        if type(example) is tuple or (isinstance(example, list) and lists_are_arguments):
            return signature.bind(*example)
        if isinstance(example, Mapping):
            return signature.bind(**example)
    except TypeError:
        if sum(each.default is each.empty for each in signature.parameters.values()) != 1:
            raise
    return signature.bind(example)


def read_calls(model: nn.Module, examples: Any) -> list[Call]:
    if isinstance(examples, Tensor | Mapping) or (
        isinstance(examples, tuple) and not all(type(each) is tuple for each in examples)
    ):
        examples = [examples]
    if not isinstance(examples, list | tuple) or not examples:
        raise Refusal("The examples must be a list with at least one, such as [(x,), (y,)].")
    signature = signature_of(model)
    first = next(iter(signature.parameters.values()), None)
    annotation = first and (typing.get_origin(first.annotation) or first.annotation)
    takes_list = annotation is list or str(annotation).lower().startswith("list")
    lengths = {len(each) for each in examples if isinstance(each, list)}
    calls = []
    for number, example in enumerate(examples, 1):
        register_records(example)
        try:
            calls.append(Call(bind(signature, example, not takes_list and len(lengths) == 1)))
        except TypeError as error:
            fix = "Write each example as a tuple of the arguments, or a dict of them by name."
            raise Refusal(f"Example {number} does not fit forward{signature}: {error}. {fix}") from error
    if len({tuple(call.bound.arguments) for call in calls}) > 1:
        for call in calls:
            call.bound.apply_defaults()
    return calls


def why_not_exportable(calls: list[Call]) -> str | None:
    """In an exported program only sizes and ints can vary. Says what else does, if anything."""

    def form_of(call: Call) -> dict[str, Any]:
        return {
            "".join([name, pytree.keystr(path)]): (leaf.dtype, leaf.dim())
            if isinstance(leaf, Tensor)
            else int
            if type(leaf) is int
            else repr(leaf)
            for name, value in call.bound.arguments.items()
            for path, leaf in pytree.tree_leaves_with_path(value)
        }

    first, *others = map(form_of, calls)
    for number, other in enumerate(others, 2):
        for path in {**first, **other}:
            if path not in first or path not in other:
                return f"only one of examples 1 and {number} has {path}"
            if first[path] != other[path]:
                return f"{path} differs between examples 1 and {number} in more than its size"
    return None
