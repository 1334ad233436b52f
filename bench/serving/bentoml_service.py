"""The benchmark's model behind BentoML, with its adaptive batching."""

import os

import bentoml
import numpy as np
import torch


@bentoml.service(workers=int(os.environ["BENCH_WORKERS"]), logging={"access": {"enabled": False}})
class Mlp:
    def __init__(self) -> None:
        torch.set_num_threads(int(os.environ["BENCH_THREADS"]))
        self.model = torch.jit.freeze(torch.jit.load(os.environ["BENCH_MODEL"]).eval())

    # A tighter max_latency_ms makes it refuse requests.
    @bentoml.api(batchable=True, max_batch_size=64, max_latency_ms=10_000)
    def predict(self, x: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            return np.asarray(self.model(torch.from_numpy(x.astype(np.float32))))
