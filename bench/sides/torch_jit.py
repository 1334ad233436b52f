"""Python's side: answers each line of standard input with one turn's timing."""

import functools
import json
import math
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch

# The GPU bundle runs on PyTorch 2.16 too, which has only these private names.
from torch.jit._freeze import optimize_for_inference
from torch.jit._serialization import load


def make(spec: dict[str, Any]) -> torch.Tensor:
    steps = (37 * torch.arange(math.prod(spec["shape"])) % 101).double()
    return (spec["offset"] + spec["scale"] * steps).to(getattr(torch, spec["dtype"])).reshape(spec["shape"])


def prepare(model: Any, device: str, workload: dict[str, Any]) -> Callable[[], Any]:
    tensors = {spec["name"]: make(spec) for spec in workload["inputs"]}
    if len(tensors) > 1 and device != "cpu":
        return lambda: model({name: each.to(device) for name, each in tensors.items()}).cpu()
    if len(tensors) > 1:
        return lambda: model(tensors)
    x = tensors["x"]
    if workload.get("freshInput"):
        array = x.numpy()
        return lambda: model(torch.from_numpy(array))
    if device == "cpu":
        return lambda: model(x)
    return lambda: model(x.to(device)).cpu()


def take_turn(call: Callable[[], Any], seconds: float) -> dict[str, Any]:
    result = call()
    first = next(iter(result.values())) if isinstance(result, dict) else result
    timings = []
    before = time.perf_counter()
    end = before + seconds
    while before < end:
        call()
        after = time.perf_counter()
        timings.append(after - before)
        before = after
    return {"milliseconds": statistics.median(timings) * 1000, "sample": first.flatten()[:4].tolist()}


def open_model(settings: dict[str, Any], device: str) -> Any:
    if settings.get("runtime") != "openvino":
        model = load(settings["file"], map_location=device).eval()
        return optimize_for_inference(model) if settings.get("runtime") == "frozen" else model
    # Its import reports usage to a server unless the package for that is missing.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    # On a processor with bfloat16 it would use that unasked.
    options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": settings["threads"]}
    request = openvino.Core().compile_model(settings["file"], "CPU", options).create_infer_request()
    return lambda x: torch.from_numpy(request.infer([x.numpy()], share_inputs=True, share_outputs=True)[0])


def main() -> None:
    settings = json.loads(sys.argv[1])
    device = settings.get("device", "cpu")
    torch.set_num_threads(settings["threads"])
    opened = functools.lru_cache(1)(lambda file: open_model({**settings, "file": file}, device))
    for line in sys.stdin:
        order = json.loads(line)
        model = opened(order["workload"].get("file", settings["file"]))
        with torch.inference_mode():
            print(json.dumps(take_turn(prepare(model, device, order["workload"]), order["seconds"])), flush=True)


if __name__ == "__main__":
    main()
