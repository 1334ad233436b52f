"""Scripts and traces the modules that PyTorch tests itself with, and records what each file answers on one thread."""

import inspect
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.testing._internal.common_modules import module_db

from models.real._shared import OUTPUT
from models.support import case, save, write_answers

SAMPLES_FOR_EACH = 6


def samples_of(info: Any) -> Iterator[tuple[torch.nn.Module, tuple]]:
    samples = info.module_inputs_func(info, device="cpu", dtype=torch.float32, requires_grad=False, training=False)
    for sample in samples[:: max(len(samples) // SAMPLES_FOR_EACH, 1)][:SAMPLES_FOR_EACH]:
        if sample.forward_input is None:
            continue
        module = info.module_cls(*sample.constructor_input.args, **sample.constructor_input.kwargs).eval()
        bound = inspect.signature(module.forward).bind(*sample.forward_input.args, **sample.forward_input.kwargs)
        if bound.kwargs:
            bound.apply_defaults()
        yield module, bound.args


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    torch.set_num_threads(1)
    routes: dict[str, Callable[..., Any]] = {
        "scripted": lambda module, _: torch.jit.script(module),
        "traced": lambda module, args: torch.jit.trace(module, args, check_trace=False),
    }
    answers = {}
    for info in module_db:
        for number, (module, args) in enumerate(samples_of(info)):
            for route, convert in routes.items():
                name = f"{info.name}-{number}-{route}"
                try:
                    model = save(convert(module, args), OUTPUT / "module_db" / name)
                    with torch.inference_mode():
                        first, second = case(model, *args), case(model, *args)
                except Exception:  # noqa: S112 - what Python cannot convert or run has no answer to compare with
                    continue
                # Some draw random numbers even in evaluation mode.
                if first["result"].json == second["result"].json or not info.name.startswith("nn.Fractional"):
                    answers[name] = first
    write_answers(OUTPUT / "module_db", answers)
