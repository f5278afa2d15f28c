"""The HTTP side of the KServe v2 protocol: its routes, the size limit and the errors."""

import json
import zlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from reprlib import repr as brief
from typing import Protocol

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

import netrun
from netrun.ray import kserve
from netrun.ray.signature import Signature, Tensors

MAX_REQUEST_BYTES = 64 * 2**20
JSON_SIZE_HEADER = "Inference-Header-Content-Length"
# How zlib is told each `Content-Encoding`.
WINDOW_BITS = {"gzip": 16 + zlib.MAX_WBITS, "deflate": zlib.MAX_WBITS}

Handler = Callable[[Request], Awaitable[Response]]


@dataclass
class Reply:
    outputs: Tensors
    parameters: kserve.Json


@dataclass
class Refusal:
    status: int
    reason: str


class Model(Protocol):
    """An engine in this process, or workers elsewhere."""

    async def infer(self, inputs: Tensors) -> Reply | Refusal: ...

    async def is_ready(self) -> bool: ...


class Endpoint:
    def __init__(self, name: str, signature: Signature, model: Model, max_request_bytes: int) -> None:
        kserve.check_types(signature)
        self._name = name
        self._signature = signature
        self._model = model
        self._max_request_bytes = max_request_bytes

    def app(self) -> Starlette:
        server = {"name": "netrun", "version": netrun.__version__, "extensions": kserve.EXTENSIONS}
        index = [{"name": self._name, "version": kserve.VERSION, "state": "READY"}]
        routes = [
            Route("/v2", _constant(server)),
            Route("/v2/health/live", _constant({"live": True})),
            Route("/v2/health/ready", self._ready),
            Route("/v2/repository/index", _constant(index), methods=["POST"]),
        ]
        model_routes = [
            ("GET", "", _constant(kserve.model_metadata(self._name, self._signature))),
            ("GET", "/config", _constant(kserve.model_config(self._name, self._signature))),
            ("GET", "/ready", self._ready),
            ("POST", "/infer", self._infer),
        ]
        routes += [
            Route(model + action, self._for_model(handler), methods=[method])
            for model in ["/v2/models/{name}", "/v2/models/{name}/versions/{version}"]
            for method, action, handler in model_routes
        ]
        return Starlette(routes=routes, exception_handlers={HTTPException: _report, Exception: _report})

    def _for_model(self, handler: Handler) -> Handler:
        async def checked(request: Request) -> Response:
            name, version = request.path_params["name"], request.path_params.get("version", kserve.VERSION)
            if name != self._name:
                raise HTTPException(404, f"there is no model {brief(name)}: the server has '{self._name}'")
            if version != kserve.VERSION:
                raise HTTPException(404, f"there is no version {brief(version)}, only {kserve.VERSION}")
            return await handler(request)

        return checked

    async def _ready(self, _: Request) -> Response:
        if not await self._model.is_ready():
            raise HTTPException(503, "no worker is ready")
        return _json({"name": self._name, "ready": True})

    async def _infer(self, request: Request) -> Response:
        try:
            body = await _read_body(request, self._max_request_bytes)
            query = kserve.decode(body, _size_header(request, JSON_SIZE_HEADER), self._signature)
        except ValueError as error:
            raise HTTPException(400, str(error)) from None
        except ClientDisconnect:
            raise HTTPException(400, "the request was cut short") from None
        reply = await self._model.infer(query.inputs)
        if isinstance(reply, Refusal):
            raise HTTPException(reply.status, reply.reason)
        head = {"model_name": self._name, "model_version": kserve.VERSION, "parameters": reply.parameters}
        body, json_size = kserve.encode(head, query, reply.outputs)
        if json_size is None:
            return Response(body, media_type="application/json")
        headers = {JSON_SIZE_HEADER: str(json_size)}
        return Response(body, headers=headers, media_type="application/octet-stream")


def _json(value: object, status: int = 200) -> Response:
    # Starlette's own JSON fails on a lone surrogate, which a reason may quote.
    return Response(json.dumps(value), status, media_type="application/json")


def _constant(value: object) -> Handler:
    async def handler(_: Request) -> Response:
        return _json(value)

    return handler


async def _report(request: Request, error: Exception) -> Response:
    if not isinstance(error, HTTPException):
        return _json({"error": "internal error: the server's log has the details"}, 500)
    if error.detail in ("Not Found", "Method Not Allowed"):
        return _json({"error": f"{request.method} {request.url.path} is not supported"}, error.status_code)
    return _json({"error": error.detail}, error.status_code)


def _size_header(request: Request, name: str) -> int | None:
    text = request.headers.get(name)
    if text is not None and not text.isdecimal():
        raise ValueError(f"{name} must be a number of bytes, not {brief(text)}")
    return None if text is None else int(text)


async def _read_body(request: Request, limit: int) -> bytes:
    """Never holds much more than `limit` bytes, whatever the headers say."""
    encoding = request.headers.get("Content-Encoding", "identity").lower()
    if encoding != "identity" and encoding not in WINDOW_BITS:
        raise HTTPException(415, f"Content-Encoding is gzip or deflate, not {brief(encoding)}")
    too_large = HTTPException(413, f"the request is larger than the limit of {limit} bytes")
    if (_size_header(request, "Content-Length") or 0) > limit:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise too_large
    return bytes(body) if encoding == "identity" else _inflate(body, encoding, limit)


def _inflate(compressed: bytearray, encoding: str, limit: int) -> bytes:
    stream = zlib.decompressobj(WINDOW_BITS[encoding])
    try:
        body = stream.decompress(compressed, limit + 1)
    except zlib.error as error:
        raise ValueError(f"the body is not valid {encoding}: {error}") from None
    if len(body) > limit:
        raise HTTPException(413, f"once decompressed, the request is larger than the limit of {limit} bytes")
    if not stream.eof or stream.unused_data:
        raise ValueError(f"the body is not one whole {encoding} stream")
    return body
