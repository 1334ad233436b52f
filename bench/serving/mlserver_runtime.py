"""The benchmark's model behind MLServer, whose settings switch its adaptive batching on."""

import os

import torch
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceRequest, InferenceResponse


class Mlp(MLModel):
    async def load(self) -> bool:
        torch.set_num_threads(int(os.environ["BENCH_THREADS"]))
        self.model = torch.jit.freeze(torch.jit.load(os.environ["BENCH_MODEL"]).eval())
        return True

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        with torch.inference_mode():
            result = self.model(torch.from_numpy(NumpyCodec.decode_input(payload.inputs[0])))
        return InferenceResponse(model_name=self.name, outputs=[NumpyCodec.encode_output("result", result.numpy())])
