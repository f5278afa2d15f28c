"""The HTTP side on a real engine, with Triton's client and with requests that it would not send."""

import gzip
import http.client
import json
import random
import socket
import threading
import zlib
from contextlib import contextmanager

import ml_dtypes
import numpy as np
import pytest
import tritonclient.http as triton
import uvicorn
from tritonclient.utils import InferenceServerException

import netrun
from netrun.ray.endpoint import JSON_SIZE_HEADER, Endpoint, Refusal, Reply
from netrun.ray.signature import Signature
from serving import connect, infer

LIMIT = 200_000
SCRIPT = """
dim batch in 1..8
input x: f16[batch, 3]
input k: u8[batch]
output y: f32 = x * 2 @labels("LABELS")
output z = k + 1
"""
X = np.array([[1, 3, 2], [-1, -3, -2]], np.float16)
K = np.array([4, 5], np.uint8)
DTYPES = {"bool": bool, "bf16": ml_dtypes.bfloat16} | {
    f"{kind}{bits}": np.dtype(f"{kind}{bits // 8}")
    for kind in "fiu"
    for bits in (8, 16, 32, 64)
    if (kind, bits) != ("f", 8)
}


class Direct:
    def __init__(self, engine):
        self.engine = engine

    async def infer(self, inputs):
        try:
            return Reply(self.engine.run(inputs), {})
        except netrun.Error as error:
            return Refusal(400, str(error))

    async def is_ready(self):
        return True


@contextmanager
def serving(script):
    engine = netrun.compile(script, device="cpu")
    app = Endpoint("m", Signature.of(engine), Direct(engine), LIMIT).app()
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    labels = tmp_path_factory.mktemp("labels") / "labels.txt"
    labels.write_text("ant\nbee\ncrème\n", encoding="utf-8")
    with serving(SCRIPT.replace("LABELS", str(labels))) as address:
        yield address


def post(address, body, headers=None, path="/v2/models/m/infer"):
    connection = http.client.HTTPConnection(address)
    connection.request("POST", path, json.dumps(body) if isinstance(body, dict) else body, headers or {})
    response = connection.getresponse()
    return response.status, json.loads(response.read())


def request(x=None, k=None, **fields):
    """A good request, but for the changes."""
    x = {"name": "x", "datatype": "FP16", "shape": [1, 3], "data": [[1, 2.5, 3]]} | (x or {})
    k = {"name": "k", "datatype": "UINT8", "shape": [1], "data": [7]} | (k or {})
    return {"inputs": [x, k]} | fields


def binary_request(size, payload):
    message = request(k={"parameters": {"binary_data_size": size}})
    del message["inputs"][1]["data"]
    text = json.dumps(message).encode()
    return text + payload, {JSON_SIZE_HEADER: len(text)}


def test_metadata(address):
    client = connect(address)
    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("m", "1")
    assert not client.is_model_ready("other") and not client.is_model_ready("m", "2")
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    assert client.get_model_metadata("m")["inputs"][0] == {"name": "x", "datatype": "FP16", "shape": [-1, 3]}
    config = client.get_model_config("m")
    assert config["max_batch_size"] == 8
    assert config["output"][0] == {"name": "y", "data_type": "TYPE_FP32", "dims": [3]}
    assert client.get_model_repository_index() == [{"name": "m", "version": "1", "state": "READY"}]


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_inference(address, binary, compression):
    outputs = [triton.InferRequestedOutput("z", not binary), triton.InferRequestedOutput("y", binary)]
    options = {"request_compression_algorithm": compression, "response_compression_algorithm": compression}
    result = infer(
        connect(address), "m", {"k": K, "x": X}, binary, outputs=outputs, request_id="é", **options
    )
    assert result.get_response()["id"] == "é"
    assert ("data" in result.get_output("z"), "data" in result.get_output("y")) == (binary, not binary)
    np.testing.assert_array_equal(result.as_numpy("y"), X.astype("f") * 2, strict=True)
    np.testing.assert_array_equal(result.as_numpy("z"), K + 1, strict=True)


def test_plain_json(address):
    status, answer = post(address, request(outputs=[{"name": "y"}]), path="/v2/models/m/versions/1/infer")
    assert status == 200
    assert answer["outputs"] == [{"name": "y", "datatype": "FP32", "shape": [1, 3], "data": [2, 5, 6]}]


def test_classes(address):
    outputs = [triton.InferRequestedOutput("y", class_count=2)]
    classes = infer(connect(address), "m", {"x": X, "k": K}, outputs=outputs).as_numpy("y")
    assert [[text.decode() for text in row] for row in classes] == [
        ["6.000000:1:bee", "4.000000:2:crème"],
        ["-2.000000:0:ant", "-4.000000:2:crème"],
    ]


def test_every_type():
    script = "".join(f"input x_{name}: {name}[3]\noutput y_{name} = x_{name}[::-1]\n" for name in DTYPES)
    inputs = {f"x_{name}": np.array([0, 1, 100]).astype(dtype) for name, dtype in DTYPES.items()}
    inputs["x_u64"][2], inputs["x_i64"][2], inputs["x_f32"][2] = 2**64 - 1, -(2**63), np.inf
    with serving(script) as address:
        results = [infer(connect(address), "m", inputs)]
        tensors = connect(address).get_model_metadata("m")["inputs"]
        message = {"inputs": [tensor | {"data": inputs[tensor["name"]].tolist()} for tensor in tensors]}
        results.append(triton.InferResult.from_response_body(json.dumps(post(address, message)[1]).encode()))
    for result in results:
        for name in DTYPES:
            assert result.as_numpy(f"y_{name}").tolist() == inputs[f"x_{name}"][::-1].tolist()


BAD_REQUESTS = {
    "not JSON": b"{",
    "is not JSON": b"[" * 100_000,
    "request is not JSON": b"\xff",
    "must be an object": b"[]",
    "has no 'inputs'": {},
    "'inputs' of the request must be a list": {"inputs": 3},
    "input 'x' is missing": {"inputs": []},
    "there is no input 'q': the model has ['x', 'k']": request(x={"name": "q"}),
    "there is no input '\\ud800'": request(x={"name": "\ud800"}),
    "input 'k' is given twice": request(x={"name": "k"}),
    "there is no output 'q'": request(outputs=[{"name": "q"}]),
    "cannot give 2 classes": request(outputs=[{"name": "z", "parameters": {"classification": 2}}]),
    "input 'x' is FP16, not 'FP32'": request(x={"datatype": "FP32"}),
    "[-1, 3] is not a shape": request(x={"shape": [-1, 3]}),
    "[True, 3] is not a shape": request(x={"shape": [True, 3]}),
    "x: f16[batch, 3] cannot have the shape [3]": request(x={"shape": [3]}),
    "x: f16[batch, 3] cannot have the shape [1, 4]": request(x={"shape": [1, 4]}),
    "'batch' is in 1..8": request(x={"shape": [2**62, 3]}),
    "'batch' is 1 elsewhere": request(k={"shape": [2], "data": [1, 2]}),
    "needs 3 values, not 2": request(x={"data": [1, 2]}),
    "its data has '1'": request(x={"data": ["1", 2, 3]}),
    "its data has None": request(x={"data": [None, 2, 3]}),
    "its data has [1]": request(x={"data": [[1], [2, 3]]}),
    "its data has 1.5": request(k={"data": [1.5]}),
    "beyond the range of UINT8": request(k={"data": [256]}),
    "'k' has a value beyond": request(k={"data": [-1]}),
    "beyond the range of FP16": request(x={"data": [1, 2, 1e6]}),
    "'x' has a value beyond": request(x={"data": [1, 2, 10**400]}),
    "both 'data' and": request(k={"parameters": {"binary_data_size": 1}}),
    "does not support shared memory": request(x={"parameters": {"shared_memory_region": "r"}}),
    "does not support sequences": request(parameters={"sequence_id": 4}),
    "needs 1 bytes, not 2": binary_request(2, b"ab"),
    "ends 1 bytes before": binary_request(1, b""),
    "last 2 bytes of the body belong to no input": binary_request(1, b"abc"),
    "said to have 9 bytes": (b"{}", {JSON_SIZE_HEADER: 9}),
    "must be a number of bytes": (b"{}", {JSON_SIZE_HEADER: -1}),
    "not valid gzip": (b"{}{}", {"Content-Encoding": "gzip"}),
    "not one whole deflate stream": (zlib.compress(b"{}")[:-1], {"Content-Encoding": "deflate"}),
}


@pytest.mark.parametrize("reason", BAD_REQUESTS)
def test_bad_requests(address, reason):
    case = BAD_REQUESTS[reason]
    status, answer = post(address, *(case if isinstance(case, tuple) else [case]))
    assert status == 400
    assert reason in answer["error"]


def test_other_refusals(address):
    client = connect(address)
    with pytest.raises(InferenceServerException, match=r"\[404\] there is no model 'q': the server has 'm'"):
        infer(client, "q", {"x": X, "k": K})
    with pytest.raises(InferenceServerException, match=r"\[404\] POST /v2/repository/models/m/load is not"):
        client.load_model("m")
    assert post(address, b"", path="/v2") == (405, {"error": "POST /v2 is not supported"})
    assert post(address, request(), {"Content-Encoding": "br"})[0] == 415


@pytest.mark.parametrize(("size", "status"), [(LIMIT, 200), (LIMIT + 1, 413), (50 * LIMIT, 413)])
def test_the_size_limit(address, size, status):
    body = json.dumps(request()).encode().ljust(size)
    assert post(address, body)[0] == status
    assert post(address, iter([body[:100], body[100:]]))[0] == status, "in chunks, with no stated length"
    assert post(address, gzip.compress(body), {"Content-Encoding": "gzip"})[0] == status
    assert post(address, zlib.compress(body), {"Content-Encoding": "deflate"})[0] == status


def test_no_damaged_request_is_the_servers_fault(address, seed):
    chance = random.Random(seed)
    oddities = [None, True, -1, 0, 2**70, 0.5, "", "x", [], [[]], [None], [1, [2]], {}, {"name": []}]

    def damaged(value):
        if chance.random() < 0.05:
            return chance.choice(oddities)
        if isinstance(value, dict):
            return {key: damaged(item) for key, item in value.items()}
        return [damaged(item) for item in value] if isinstance(value, list) else value

    whole = request(id="a", parameters={}, outputs=[{"name": "y", "parameters": {"classification": 1}}])
    statuses = {post(address, json.dumps(damaged(whole)))[0] for _ in range(300)}
    assert statuses == {200, 400}
