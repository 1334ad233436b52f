"""Traces the samples that PyTorch tests its operators with, so that groups of requests can be run through each."""

import re
import warnings
from typing import Any

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

from models.real._shared import OUTPUT
from models.support import Encoded, save, write_answers

MAX_SAMPLES = {torch.float32: 8, torch.int64: 2, torch.bool: 1}
MAX_ELEMENTS = 2000
# In PyTorch itself these give uninitialised memory: always, or for a bad length or a NaN. A solver may hang on a NaN.
UNDEFINED = re.compile(r"empty|resize|segment_reduce|_polynomial_|linalg\.(?!.*norm)")


class Sample(torch.nn.Module):
    """One call of an operator. The tensors at `places` are arguments, and the rest stay in the model, as weights do."""

    def __init__(self, operator: Any, sample: Any, takes_all: bool) -> None:
        super().__init__()
        self.operator = operator
        self.leaves, self.tree = pytree.tree_flatten(([sample.input, *sample.args], dict(sample.kwargs)))
        tensors = [place for place, leaf in enumerate(self.leaves) if isinstance(leaf, torch.Tensor)]
        self.places = tensors if takes_all else tensors[:1]
        self.has_weights = len(tensors) > len(self.places)

    def forward(self, *given: torch.Tensor) -> tuple[torch.Tensor, ...]:
        leaves = dict(enumerate(self.leaves)) | dict(zip(self.places, given, strict=True))
        args, keywords = pytree.tree_unflatten(list(leaves.values()), self.tree)
        return tuple(pytree.tree_leaves(self.operator(*args, **keywords)))


def is_plain(value: torch.Tensor) -> bool:
    return value.layout == torch.strided and not value.is_complex() and value.numel() <= MAX_ELEMENTS


def trace(module: Sample, name: str) -> Encoded | None:
    """Saves the trace and gives its arguments, unless JavaScript could not pass them or the trace does not run."""
    try:
        args = tuple(module.leaves[place].detach().contiguous().clone() for place in module.places)
        if not args or not all(map(is_plain, [*args, *module(*pytree.tree_map(torch.clone, args))])):
            return None
        traced = torch.jit.trace(module.eval(), pytree.tree_map(torch.clone, args), check_trace=False)
        save(traced, OUTPUT / "traced_ops" / name)(*pytree.tree_map(torch.clone, args))
    except Exception:
        return None
    return Encoded(args)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    files: dict[str, dict[str, Encoded]] = {}
    for info in op_db:
        if UNDEFINED.search(info.name):
            continue
        operator = f"{info.name}.{info.variant_test_name}".rstrip(".")
        for dtype in [each for each in MAX_SAMPLES if each in info.supported_dtypes("cpu")]:
            samples = list(info.sample_inputs("cpu", dtype))
            for index, sample in enumerate(samples[:: len(samples) // MAX_SAMPLES[dtype] + 1]):
                whole, first = (Sample(info.op, sample, takes_all) for takes_all in (True, False))
                for form, module in enumerate([whole, first] if first.has_weights else [whole]):
                    name = f"{operator}-{str(dtype).removeprefix('torch.')}-{index}-{form}"
                    if args := trace(module, name):
                        files.setdefault(operator, {})[name] = args
    write_answers(OUTPUT / "traced_ops", files)
