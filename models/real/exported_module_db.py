"""Exports the modules that PyTorch tests itself with, with dynamic sizes, and records eager answers at two sizes."""

import copy
import warnings
from typing import Any

import torch
from torch.testing._internal.common_modules import module_db
from torch.utils import _pytree as pytree

from models.exported._archives import save_archive
from models.real._shared import OUTPUT
from models.real.module_db import samples_of
from models.support import case, write_answers


def with_more_rows(args: tuple) -> tuple:
    """Each tensor that is as long as the first, with its first row once more."""
    rows = next(len(each) for each in pytree.tree_leaves(args) if isinstance(each, torch.Tensor) and each.dim())
    return pytree.tree_map_only(
        torch.Tensor, lambda t: torch.cat([t, t[:1]]) if t.dim() and len(t) == rows else t, args
    )


def first_axis(value: Any) -> Any:
    return {0: torch.export.Dim.AUTO} if isinstance(value, torch.Tensor) and value.dim() else None


def record(name: str, module: torch.nn.Module, args: tuple, decomposed: bool) -> list[dict[str, Any]]:
    program = torch.export.export(module, copy.deepcopy(args), dynamic_shapes=pytree.tree_map(first_axis, args))
    program = program.run_decompositions() if decomposed else program
    save_archive({"model": program}, OUTPUT / "exported_module_db" / f"{name}.pt2")
    with torch.inference_mode():
        calls = [case(module, *args)]
        try:
            larger = with_more_rows(args)
            program.module()(*copy.deepcopy(larger))
            calls.append(case(module, *larger))
        except Exception:  # noqa: S110 - the first axis is not always one that may vary
            pass
    return calls


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    torch.set_num_threads(1)
    answers = {}
    # Fractional pooling draws random numbers even in evaluation mode.
    for info in (each for each in module_db if "Fractional" not in each.name):
        for number, (module, args) in enumerate(samples_of(info)):
            name = f"{info.name}-{number}" + "-decomposed" * (number == 1)
            try:
                answers[name] = record(name, module, args, decomposed=number == 1)
            except Exception:  # noqa: S112 - what Python cannot export or run has no answer to compare with
                continue
    write_answers(OUTPUT / "exported_module_db", answers)
