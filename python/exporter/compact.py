"""Stores a program's weights in fewer bits, with the plain operators that expand them to float32 in the graph.

Python runs such a program as it stands. native/engine/formats/exported/compact_forms.cc recognises the expansions, so
the two files must agree on them.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, InputSpec, TensorArgument
from torch.fx import Node
from torch.fx.node import map_arg

from .quantization import Quantized, quantize

aten = torch.ops.aten
# A smaller weight would save less than its expansion adds to the graph.
MIN_NUMBERS = 1024
# These two are as in native/engine/passes/pack_linear.cc, which gives the reasons.
MIN_INT4_TABLE_WIDTH = 1024
MIN_QUANTIZED_TABLE_NUMBERS = 4096
# The operators that use a matrix, by the position of that argument.
ROLES = {
    (aten.linear.default, 1): "linear",
    (aten.embedding.default, 0): "table",
    (aten.addmm.default, 2): "transposed",
    (aten.matmul.default, 1): "transposed",
}


def identity(weight: Tensor) -> tuple[Any, ...]:
    """What tied weights have in common."""
    return weight.data_ptr(), weight.shape, weight.stride()


def roles_of(node: Node) -> set[str | None]:
    places = [(user.target, index) for user in node.users for index, each in enumerate(user.args) if each is node]
    return {ROLES.get(place) for place in places} if len(places) == len(node.users) else {None}


def in_16_bits(weight: Tensor) -> Tensor | None:
    halves = (weight.to(dtype) for dtype in (torch.bfloat16, torch.float16))
    return next((half for half in halves if half.float().equal(weight)), None)


class Rewriter:
    def __init__(self, program: ExportedProgram) -> None:
        self.program, self.graph = program, program.graph
        self.specs = program.graph_signature.input_specs

    def weights(self) -> list[tuple[Node, Tensor]]:
        """The parameters that could be smaller. Tied ones are made one first."""
        found: dict[tuple[Any, ...], tuple[Node, Tensor]] = {}
        for node, spec in list(zip(self.graph.find_nodes(op="placeholder"), self.specs)):
            weight = self.program.state_dict[spec.target] if spec.kind == InputKind.PARAMETER else None
            if weight is None or weight.dtype != torch.float32 or weight.numel() < MIN_NUMBERS:
                continue
            if weight.is_contiguous() and (first := found.setdefault(identity(weight), (node, weight))[0]) is not node:
                self.remove(node, first)
        return list(found.values())

    def spec_of(self, node: Node) -> InputSpec:
        return next(spec for spec in self.specs if spec.arg.name == node.name)

    def remove(self, node: Node, replacement: Node) -> None:
        spec = self.spec_of(node)
        node.replace_all_uses_with(replacement)
        self.graph.erase_node(node)
        self.specs.remove(spec)
        del self.program.state_dict[spec.target]

    def call(self, operator: Any, *args: Any, **options: Any) -> Node:
        node = self.graph.call_function(operator, args, options)
        node.meta["val"] = operator(*map_arg(args, lambda each: each.meta["val"]), **options)
        return node

    def unused_name(self, name: str) -> str:
        """The graph cannot be left to choose, because `export` has renamed its inputs behind its back."""
        return self.unused_name(f"{name}_") if any(spec.arg.name == name for spec in self.specs) else name

    def to_float(self, node: Node) -> Node:
        return self.call(aten._to_copy.default, node, dtype=torch.float32)

    def replace(self, node: Node, parts: list[Tensor], expand: Callable[..., Node]) -> None:
        """The parts get the names that torch.nn.utils.parametrize would give them."""
        spec = self.spec_of(node)
        *module, name = str(spec.target).split(".")
        inputs = []
        for index, part in enumerate(parts):
            target = ".".join([*module, "parametrizations", name, f"original{index}"])
            with self.graph.inserting_before(node):
                inputs.append(self.graph.placeholder(self.unused_name(f"{node.name}_{index}")))
            with node.meta["val"].fake_mode:
                inputs[-1].meta["val"] = torch.empty(part.shape, dtype=part.dtype)
            self.specs.insert(self.specs.index(spec), InputSpec(spec.kind, TensorArgument(inputs[-1].name), target))
            self.program.state_dict[target] = torch.nn.Parameter(part, requires_grad=False)
        # Just before its first use, so that Python holds one expanded weight at a time.
        with self.graph.inserting_before(min(node.users)):
            self.remove(node, expand(*inputs))

    def store_quantized(self, node: Node, stored: Quantized, is_transposed: bool) -> None:
        def expand(codes: Node, scales: Node, zeros: Node | None = None) -> Node:
            if zeros is not None:
                low = self.call(aten.bitwise_and.Scalar, codes, 15)
                high = self.call(aten.bitwise_right_shift.Tensor_Scalar, codes, 4)
                codes = self.call(aten.sub.Tensor, self.call(aten.cat.default, [low, high], 2), self.to_float(zeros))
            blocks = self.call(aten.mul.Tensor, codes, self.to_float(scales))
            matrix = self.call(aten.reshape.default, blocks, list(blocks.meta["val"].flatten(1).shape))
            return self.call(aten.t.default, matrix) if is_transposed else matrix

        self.replace(node, [part for part in vars(stored).values() if part is not None], expand)


class Compactor:
    """Quantizing also rounds the eager model's own weights, so that it gives the answers that the file must."""

    def __init__(self, kind: str | None) -> None:
        self.kind = kind
        self.rounded: dict[tuple[Any, ...], Quantized] = {}
        # The addresses of the weights that are stored already. To round one later would leave that copy behind.
        self.stored: set[int] = set()

    def kind_for(self, weight: Tensor, roles: set[str | None], vocabulary: torch.Size | None) -> str | None:
        is_understood = roles == {"transposed"} or roles <= {"linear", "table"}
        if self.kind is None or weight.dim() != 2 or not is_understood or not weight.abs().max() < 1e30:
            return None
        if roles == {"table"} and weight.numel() < MIN_QUANTIZED_TABLE_NUMBERS:
            return None
        is_sensitive = weight.shape[1] < MIN_INT4_TABLE_WIDTH if roles == {"table"} else weight.shape == vocabulary
        return "int8" if is_sensitive else self.kind

    def compact(self, program: ExportedProgram) -> None:
        rewriter = Rewriter(program)
        weights = [(node, weight.detach(), roles_of(node)) for node, weight in rewriter.weights()]
        tables = [weight.shape for _, weight, roles in weights if "table" in roles]
        vocabulary = max(tables, key=torch.Size.numel, default=None)
        for node, weight, roles in weights:
            kind, matrix = self.kind_for(weight, roles, vocabulary), weight.t() if "transposed" in roles else weight
            if kind and weight.data_ptr() not in self.stored:
                self.rounded[identity(matrix)] = quantize(matrix, kind)
            self.stored.add(weight.data_ptr())
            if kind and identity(matrix) in self.rounded:
                rewriter.store_quantized(node, self.rounded[identity(matrix)], "transposed" in roles)
            elif (half := in_16_bits(weight)) is not None:
                rewriter.replace(node, [half], rewriter.to_float)
        program.graph_module.recompile()
