"""Calls a running server with KServe's clients, over REST and gRPC."""

import asyncio
import sys

import numpy as np
from kserve import InferenceGRPCClient, InferenceRESTClient, InferInput, InferRequest, RESTConfig

CASES = [
    ("echo", "x", "INT64", np.array([[-(2**63), 2**53 + 1]]), None),
    ("echo", "x", "FP32", np.array([0.1, -2.5], np.float32), None),
    ("echo", "x", "BOOL", np.array([True, False]), None),
    ("words", "texts", "BYTES", np.array([["a", "é", "c"]], object), [["a!", "é!", "c!"]]),
]


async def check(infer):
    for model, name, datatype, array, expected in CASES:
        for binary in False, True:
            tensor = InferInput(name, list(array.shape), datatype)
            tensor.set_data_from_numpy(array, binary_data=binary)
            answer = await infer(model, InferRequest(model, [tensor], request_id="mine"))
            actual = answer.outputs[0].as_numpy()
            if datatype == "BYTES":
                actual = np.vectorize(lambda each: each.decode() if isinstance(each, bytes) else each)(actual)
            assert (answer.id, actual.tolist()) == ("mine", expected or array.tolist()), (model, binary, actual)


async def main(url, address):
    async with InferenceRESTClient(RESTConfig(protocol="v2")) as rest:
        assert await rest.is_server_live(url) and await rest.is_server_ready(url)
        assert await rest.is_model_ready(url, "echo")
        await check(lambda model, request: rest.infer(url, request, model_name=model))
    async with InferenceGRPCClient(address) as grpc:
        assert await grpc.is_server_live() and await grpc.is_server_ready() and await grpc.is_model_ready("echo")
        await check(lambda _, request: grpc.infer(request))


asyncio.run(main(*sys.argv[1:]))
print("agrees")
