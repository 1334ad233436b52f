"""Calls a running server over gRPC with NVIDIA's tritonclient, and compares its answers with PyTorch's."""

import queue
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import torch
import tritonclient.grpc as triton
import tritonclient.http
from google.protobuf import text_format
from serve_tritonclient import assert_same, refusal_of
from tritonclient.grpc import model_config_pb2, service_pb2
from tritonclient.utils import np_to_triton_dtype


def inputs_of(arrays, kind=triton):
    return [
        kind.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(array)
        for name, array in arrays.items()
    ]


def datatypes(client):
    integers = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
    arrays = [np.array([[np.iinfo(dtype).min], [np.iinfo(dtype).max]], dtype) for dtype in integers]
    arrays += [np.array([0.1, np.nan, -np.inf], dtype) for dtype in (np.float16, np.float32, np.float64)]
    arrays += [np.array([True, False]), np.zeros([0, 3], np.float32), np.array([1.5, -3e38], ml_dtypes.bfloat16)]
    arrays += [np.random.default_rng(0).random([8, 3, 224, 224], np.float32)]
    for array in arrays:
        assert_same(client.infer("echo", inputs_of({"x": array})).as_numpy("result"), array)


def text(client):
    texts = np.array([[b"ab", b"", "é😀".encode()]], object)
    answer = client.infer("words", inputs_of({"texts": texts}))
    loud, lengths = torch.jit.load("models/serve/words.pt")([each.decode() for each in texts[0]])
    assert answer.as_numpy("result[0]").tolist() == [[each.encode() for each in loud]]
    assert_same(answer.as_numpy("result[1]"), lengths.numpy()[None])


def typed(client):
    request = service_pb2.ModelInferRequest(model_name="echo")
    request.inputs.add(name="x", datatype="INT64", shape=[2]).contents.int64_contents.extend([-(2**63), 2**53 + 1])
    answer = triton.InferResult(client._client_stub.ModelInfer(request))
    assert answer.as_numpy("result").tolist() == [-(2**63), 2**53 + 1]
    request.parameters["binary_data_output"].bool_param = False
    assert client._client_stub.ModelInfer(request).outputs[0].contents == request.inputs[0].contents


def extras(client):
    scores = np.array([[0.25, 1.0, 0.5]], np.float32)
    inputs = inputs_of({"x": scores})
    for algorithm in "gzip", "deflate":
        options = {"compression_algorithm": algorithm, "client_timeout": 60, "parameters": {"mine": 1.5}}
        answer = client.infer("echo", inputs, model_version="1", request_id="é", timeout=10**7, priority=1, **options)
        assert_same(answer.as_numpy("result"), scores)
        assert answer.get_response().id == "é"
    best = client.infer("echo", inputs, outputs=[triton.InferRequestedOutput("result", class_count=2)])
    assert best.as_numpy("result").tolist() == [[b"1:1", b"0.5:2"]]
    assert "INVALID_ARGUMENT" in refusal_of(lambda: client.infer("echo", inputs_of({"y": scores})))
    assert "NOT_FOUND" in refusal_of(lambda: client.infer("absent", inputs))
    assert "UNIMPLEMENTED" in refusal_of(client.get_system_shared_memory_status)


def management(client):
    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("ranker", "1")
    assert client.get_server_metadata().name == "libtorch-node"
    user = client.get_model_metadata("ranker").inputs[0]
    assert (user.name, user.datatype, list(user.shape)) == ("user", "INT64", [-1])
    before = client.get_inference_statistics("echo").model_stats[0]
    client.infer("echo", inputs_of({"x": np.ones(1)}))
    after = client.get_inference_statistics("echo", "1").model_stats[0]
    assert after.inference_stats.success.count == before.inference_stats.success.count + 1
    assert after.inference_stats.compute_infer.ns > before.inference_stats.compute_infer.ns
    assert "words" in [each.name for each in client.get_inference_statistics().model_stats]
    client.unload_model("ranker")
    assert not client.is_model_ready("ranker")
    index = {each.name: (each.state, each.reason) for each in client.get_model_repository_index().models}
    assert (index["ranker"], index["echo"]) == (("UNAVAILABLE", "unloaded"), ("READY", ""))
    client.load_model("ranker")
    assert client.is_model_ready("ranker")
    assert "UNIMPLEMENTED" in refusal_of(lambda: client.load_model("ranker", config="{}"))


def configs(client):
    """Each config comes back as Triton's own classes read its file."""
    paths = sorted(Path(FOLDER).glob("*/config.pbtxt"))
    assert len(paths) > 3
    for path in paths:
        expected = text_format.Parse(path.read_text(), model_config_pb2.ModelConfig())
        actual = client.get_model_config(path.parent.name).config
        for field, value in expected.ListFields():
            assert getattr(actual, field.name) == value, (path, field.name, actual)


def sequences(client):
    """Three sequences share one stream, and a fourth goes over HTTP."""
    steps = torch.randn(4, 6, 1, 2)
    models = [torch.jit.load("models/serve/recurrent.pt") for _ in steps]
    expected = [[model(x).detach().numpy() for x in stream] for model, stream in zip(models, steps, strict=True)]
    answers = queue.Queue()
    client.start_stream(lambda result, error: answers.put(error or result))
    with tritonclient.http.InferenceServerClient(HTTP) as http:
        for at in range(6):
            flags = {"sequence_start": at == 0, "sequence_end": at == 5}
            for index, key in enumerate([7, "seven", 2**40]):
                inputs = inputs_of({"x": steps[index, at].numpy()})
                client.async_stream_infer("recurrent", inputs, request_id=f"{index} {at}", sequence_id=key, **flags)
            inputs = inputs_of({"x": steps[3, at].numpy()}, tritonclient.http)
            answer = http.infer("recurrent", inputs, sequence_id=8, **flags)
            np.testing.assert_allclose(answer.as_numpy("y"), expected[3][at], atol=1e-6)
    for _ in range(18):
        answer = answers.get(timeout=60)
        index, at = map(int, answer.get_response().id.split())
        np.testing.assert_allclose(answer.as_numpy("y"), expected[index][at], atol=1e-6)
    client.async_stream_infer("recurrent", inputs_of({"x": steps[0, 0].numpy()}), sequence_id=7)
    assert "not open" in str(answers.get(timeout=60))
    client.stop_stream()


def ensemble(client):
    x = torch.rand(2, 4)
    expected = torch.jit.load("models/serve/scorer.pt")(x).detach().numpy()
    np.testing.assert_allclose(client.infer("piped", inputs_of({"x": x.numpy()})).as_numpy("y"), expected, atol=1e-6)


if __name__ == "__main__":
    GRPC, HTTP, FOLDER, name = sys.argv[1:]
    torch.manual_seed(0)
    with triton.InferenceServerClient(GRPC) as connection:
        globals()[name](connection)
    print("agrees")
