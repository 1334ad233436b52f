"""Records what PyTorch's own functions answer for the samples that it tests its operators with."""

import warnings
from typing import Any

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

from models.real._shared import OUTPUT
from models.support import Encoded, write_answers

MAX_SAMPLES, MAX_ELEMENTS = 25, 2000


def as_javascript_has_it(value: Any) -> Any:
    """There, a whole number is an int, and a tensor is dense."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    if isinstance(value, torch.Tensor):
        if value.layout != torch.strided or value.dtype == torch.complex32 or value.numel() > MAX_ELEMENTS:
            raise ValueError("not a small, dense tensor")
        return value.detach().resolve_conj().contiguous().clone()
    if isinstance(value, torch.memory_format | torch.layout | slice) or callable(value):
        raise ValueError("nothing that JavaScript can pass")
    return list(value) if isinstance(value, torch.Size) else value


def spelled(value: Any) -> Any:
    return str(value).removeprefix("torch.") if isinstance(value, torch.dtype | torch.device) else value


def record(info: Any, operator: Any, sample: Any) -> dict[str, Any]:
    args, keywords = pytree.tree_map(as_javascript_has_it, ([sample.input, *sample.args], dict(sample.kwargs)))
    keywords.pop("requires_grad", None)
    result = info.op(*pytree.tree_map(as_javascript_has_it, args), **keywords)
    result = list(result) if isinstance(result, tuple) else result
    # Some functions are Python's own, with other parameters than the operator of their name, or a random result.
    same = operator(*pytree.tree_map(as_javascript_has_it, args), **keywords)
    torch.testing.assert_close(same, result, atol=0, rtol=0, equal_nan=True)
    pytree.tree_map(as_javascript_has_it, result)
    return {
        "args": Encoded(pytree.tree_map(spelled, args)),
        "keywords": Encoded(pytree.tree_map(spelled, keywords)),
        "result": Encoded(result),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    answers: dict[str, list[dict[str, Any]]] = {}
    for info in op_db:
        name = (info.aten_name or info.name).removeprefix("nn.functional.").replace(".", "_")
        if name.startswith("_") or "empty" in name or not hasattr(torch.ops.aten, name):
            continue
        for dtype in {torch.float32, torch.int64, torch.bool} & set(info.supported_dtypes("cpu")):
            samples = list(info.sample_inputs("cpu", dtype))
            for sample in samples[:: len(samples) // MAX_SAMPLES + 1]:
                try:
                    call = record(info, getattr(torch.ops.aten, name), sample)
                except Exception:  # noqa: S112 - there is no answer to compare with
                    continue
                answers.setdefault(name, []).append(call)
    write_answers(OUTPUT / "op_db", answers)
