"""Calls a running server with NVIDIA's tritonclient, and compares its answers with PyTorch's on the same files."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

import ml_dtypes
import numpy as np
import torch
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype


def inputs_of(arrays: Mapping[str, Any], binary: bool) -> list[triton.InferInput]:
    return [
        triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(array, binary)
        for name, array in arrays.items()
    ]


def outputs_of(binary: bool, *names: str) -> list[triton.InferRequestedOutput]:
    return [triton.InferRequestedOutput(name, binary_data=binary) for name in names]


def assert_same(actual: Any, expected: Any) -> None:
    np.testing.assert_array_equal(actual, expected, strict=True)


def refusal_of(call: Callable[[], object]) -> str:
    try:
        call()
    except InferenceServerException as error:
        return str(error)
    raise AssertionError("the call was not refused")


def datatypes(client: triton.InferenceServerClient, binary: bool) -> None:
    integers = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
    arrays = [np.array([[np.iinfo(dtype).min], [np.iinfo(dtype).max]], dtype) for dtype in integers]
    arrays += [np.array([0.1, np.nan, np.inf, -np.inf], dtype) for dtype in (np.float16, np.float32, np.float64)]
    arrays += [np.array([True, False]), np.zeros([0, 3], np.float32), np.array([1e20, 1e-20, 2.0**63])]
    for array in arrays:
        answer = client.infer("echo", inputs_of({"x": array}, binary), outputs=outputs_of(binary, "result"))
        assert_same(answer.as_numpy("result"), array)
    if binary:  # tritonclient has no JSON form for BF16.
        brain = np.array([1.5, -3e38], ml_dtypes.bfloat16)
        assert_same(client.infer("echo", inputs_of({"x": brain}, True)).as_numpy("result"), brain)


def text(client: triton.InferenceServerClient, binary: bool) -> None:
    texts = ["ab", "", "é😀", 'a"\n\0b']
    arrays = {"texts": np.array([each.encode() for each in texts], object), "suffix": np.array([b"?"], object)}
    answer = client.infer("words", inputs_of(arrays, binary), outputs=outputs_of(binary, "result[0]", "result[1]"))
    loud, lengths = torch.jit.load("models/serve/words.pt")(texts, "?")
    assert [each.decode() if binary else each for each in answer.as_numpy("result[0]")] == loud
    assert_same(answer.as_numpy("result[1]"), lengths.numpy())


def ragged(client: triton.InferenceServerClient, binary: bool) -> None:
    model = torch.jit.load("models/serve/ranker.pt")
    requests = [
        {
            "user": torch.randint(10, [rows]),
            "history__values": torch.randint(20, [int(offsets[-1])]),
            "history__offsets": offsets,
            "price": torch.rand(rows),
        }
        for rows in [1, 2, 3, 4] * 8
        for offsets in [torch.cat([torch.zeros(1, dtype=torch.int64), torch.randint(4, [rows]).cumsum(0)])]
    ]
    outputs = outputs_of(binary, "purchase", "click")
    pending = [
        client.async_infer("ranker", inputs_of({k: v.numpy() for k, v in columns.items()}, binary), outputs=outputs)
        for columns in requests
    ]
    for columns, request in zip(requests, pending, strict=True):
        answer = request.get_result()
        for name, expected in zip(["click", "purchase"], model(columns), strict=True):
            np.testing.assert_allclose(answer.as_numpy(name), expected.detach().numpy(), rtol=1e-5)


def extras(client: triton.InferenceServerClient, binary: bool) -> None:
    scores = np.array([[0.25, 1.0, 0.5]], np.float32)
    inputs = inputs_of({"x": scores}, binary)
    for algorithm in "gzip", "deflate":
        options = {"request_compression_algorithm": algorithm, "response_compression_algorithm": algorithm}
        answer = client.infer("echo", inputs, model_version="1", request_id="é", timeout=10**7, priority=1, **options)
        assert_same(answer.as_numpy("result"), scores)
        assert answer.get_response()["id"] == "é"
    best = client.infer("echo", inputs, outputs=[triton.InferRequestedOutput("result", class_count=2)])
    assert best.as_numpy("result").tolist() == [[b"1:1", b"0.5:2"]]
    assert 'no input "y"' in refusal_of(lambda: client.infer("echo", inputs_of({"y": scores}, binary)))


def management(client: triton.InferenceServerClient, _binary: bool) -> None:
    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("ranker", "1")
    assert client.get_server_metadata()["name"] == "libtorch-node"
    assert client.get_model_metadata("ranker")["inputs"][0] == {"name": "user", "datatype": "INT64", "shape": [-1]}
    assert client.get_model_config("ranker")["output"][0]["data_type"] == "TYPE_FP32"
    assert client.get_inference_statistics("ranker")["model_stats"][0]["name"] == "ranker"
    assert "echo" in [each["name"] for each in client.get_inference_statistics()["model_stats"]]
    assert {"name": "ranker", "version": "1", "state": "READY"} in client.get_model_repository_index()
    client.unload_model("ranker")
    assert not client.is_model_ready("ranker")
    client.load_model("ranker")
    assert client.is_model_ready("ranker")
    for call in client.get_system_shared_memory_status, client.get_trace_settings, client.get_log_settings:
        assert "not supported" in refusal_of(call)


if __name__ == "__main__":
    host, name, form = sys.argv[1:]
    torch.manual_seed(0)
    check = {each.__name__: each for each in (datatypes, text, ragged, extras, management)}[name]
    with triton.InferenceServerClient(host, concurrency=8) as connection:
        check(connection, form == "binary")
    print("agrees")
