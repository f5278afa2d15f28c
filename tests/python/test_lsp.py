"""`netrun lsp`, through a real client of the protocol."""

import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import pytest_lsp
from lsprotocol import types
from pytest_lsp import ClientServerConfig, LanguageClient, client_capabilities
from safetensors.numpy import save_file

from command import BINARY

BLOCKS = """\
const hidden = 8

# Two layers with a relu between them.
layer Mlp(x: [_, c], w) = x |> Linear(w.up, hidden) |> relu |> Linear(w.down, c)
"""
MODEL = """\
import "blocks.net"
import "blocks.net" as blocks
dim batch in 1..16
input x: f32[batch, 4]
weights w = "model.safetensors" @ignore("odd-name")
layer Halve(v: [_, width]) {
  half = v[:, :width // 2]
  return half
}
for i in range(2) { x = Mlp(x, w.stack[i]) }
note = "😀"; small = x |> Halve |> Halve
shape = shape(small)
square[a, b] = small[a, 0] * small[b, 0] * blocks.hidden
output y: f16 = square
"""


@pytest_lsp.fixture(config=ClientServerConfig(server_command=[str(BINARY), "lsp"]))
async def client(lsp_client: LanguageClient):
    await lsp_client.initialize_session(types.InitializeParams(capabilities=client_capabilities("neovim")))
    yield
    await lsp_client.shutdown_session()


@dataclass
class Editor:
    """One open file. A place in it is a piece of its text with a `^` at the cursor."""

    client: LanguageClient
    path: Path
    text: str = ""

    @property
    def document(self):
        return types.TextDocumentIdentifier(self.path.as_uri())

    def at(self, marked):
        before = self.text[: self.text.index(marked.replace("^", "")) + marked.index("^")].split("\n")
        return types.Position(len(before) - 1, len(before[-1].encode("utf-16-le")) // 2)

    async def diagnostics(self):
        await self.client.wait_for_notification(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        return list(self.client.diagnostics[self.path.as_uri()])

    async def open(self, text):
        self.text = text
        item = types.TextDocumentItem(self.path.as_uri(), "net", 1, text)
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        return await self.diagnostics()

    async def change(self, text):
        self.text = text
        document = types.VersionedTextDocumentIdentifier(version=2, uri=self.path.as_uri())
        changes = [types.TextDocumentContentChangeWholeDocument(text)]
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, changes))
        return await self.diagnostics()

    async def hover(self, marked):
        found = await self.client.text_document_hover_async(types.HoverParams(self.document, self.at(marked)))
        return found and [line for line in found.contents.value.splitlines() if not line.startswith("```")]

    async def definition(self, marked):
        parameters = types.DefinitionParams(self.document, self.at(marked))
        found = await self.client.text_document_definition_async(parameters)
        return found and (found.uri, found.range.start)

    async def complete(self, marked):
        parameters = types.CompletionParams(self.document, self.at(marked))
        return {item.label: item for item in await self.client.text_document_completion_async(parameters)}


@pytest.fixture
def editor(client, tmp_path):
    folder = tmp_path / "my models é"
    folder.mkdir()
    (folder / "blocks.net").write_text(BLOCKS)
    shapes = {"up.weight": (8, 4), "up.bias": (8,), "down.weight": (4, 8)}
    weights = {f"stack.{i}.{name}": np.zeros(shape, "f") for i in range(2) for name, shape in shapes.items()}
    save_file(weights | {"odd-name": np.zeros(1, "f")}, folder / "model.safetensors")
    return Editor(client, folder / "model.net")


@pytest.mark.asyncio
async def test_errors_come_and_go(editor):
    assert await editor.open(MODEL) == []
    [error] = await editor.change(MODEL.replace("|> Halve |>", "|> Halv |>").replace("\n", "\r\n"))
    assert error.range == types.Range(editor.at("^Halv |>"), editor.at("Halv^ |>"))
    assert "did you mean 'Halve'?" in error.message
    [error] = await editor.change(MODEL + "z = (1 +\n")
    assert (error.range.start, error.severity) == (editor.at("^(1 +"), types.DiagnosticSeverity.Error)
    [warning] = await editor.change(MODEL.replace("range(2)", "range(1)"))
    assert (warning.severity, "stack.1" in warning.message) == (types.DiagnosticSeverity.Warning, True)
    assert await editor.change(BLOCKS) == []


@pytest.mark.asyncio
async def test_an_error_in_an_import_shows_at_the_call_once_it_is_saved(editor):
    await editor.open(MODEL)
    editor.path.with_name("blocks.net").write_text(BLOCKS.replace("hidden = 8", "hidden = 9"))
    editor.client.text_document_did_save(types.DidSaveTextDocumentParams(editor.document))
    error = (await editor.diagnostics())[0]
    assert error.range.start == editor.at("^Mlp(x")
    assert "blocks.net:4:" in error.message


@pytest.mark.asyncio
async def test_hover(editor):
    await editor.open(MODEL)
    assert await editor.hover("sm^all =") == ["f32[batch, 1]"]
    assert await editor.hover("return ^half") == ["f32[batch, 2]", "f32[batch, 1]"]
    assert await editor.hover("Halve(^v") == ["f32[batch, 4]", "f32[batch, 2]"]
    assert await editor.hover(":^width") == ["4", "2"]
    assert await editor.hover("w.^stack") == ['weights "stack"']
    assert await editor.hover("^Mlp(x") == [
        "layer Mlp(x: [_, c], w)",
        "-> f32[batch, 4]",
        "Two layers with a relu between them.",
    ]
    assert await editor.hover("^for i") is None
    await editor.change(MODEL + "output z = param(w.stack[1].up.bias) |> softmax\n")
    assert await editor.hover("up.^bias") == ['weights "stack.1.up.bias": f32[8]']
    assert (await editor.hover("^softmax"))[0].startswith("layer softmax(x")


@pytest.mark.asyncio
async def test_inlay_hints(editor):
    await editor.open(MODEL)
    whole = types.Range(types.Position(0, 0), types.Position(99, 0))
    hints = await editor.client.text_document_inlay_hint_async(types.InlayHintParams(editor.document, whole))
    assert [(hint.position, hint.label) for hint in hints] == [
        (editor.at("half^ ="), ": f32[batch, 2] …"),
        (editor.at("{ x^ ="), ": f32[batch, 4]"),
        (editor.at("small^ ="), ": f32[batch, 1]"),
        (editor.at("b]^ ="), ": f32[batch, batch]"),
        (editor.at("f16^ ="), "[batch, batch]"),
    ]


@pytest.mark.asyncio
async def test_definitions(editor):
    await editor.open(MODEL)
    here, blocks = editor.path.as_uri(), editor.path.with_name("blocks.net").as_uri()
    for use, binding in {
        "|> ^Halve": "layer ^Halve",
        "f32[^batch": "dim ^batch",
        "Mlp(^x": "input ^x",
        "= ^x |>": "{ ^x =",
        ":^width": "_, ^width",
        "stack[^i]": "for ^i",
        "small[^b": "a, ^b]",
        "shape(^small": "^small =",
    }.items():
        assert await editor.definition(use) == (here, editor.at(binding)), use
    assert await editor.definition("^Mlp(x") == (blocks, types.Position(3, 6))
    assert await editor.definition("blocks.^hidden") == (blocks, types.Position(0, 6))
    assert await editor.definition('"^blocks.net"') == (blocks, types.Position(0, 0))
    assert await editor.definition("^shape(small") is None


@pytest.mark.asyncio
async def test_completion_of_unfinished_lines(editor):
    await editor.open(MODEL)

    async def offers(line):
        await editor.change(MODEL + line.replace("^", "") + "\n")
        return await editor.complete(line)

    assert (await offers("z = Linear(x, w.^")).keys() == {"stack", '["odd-name"]'}
    assert (await offers("z = Linear(x, w.stack[1].u^, 8)")).keys() == {"up", "down"}
    assert "f32[8, 4]" in (await offers("z = param(w.stack[0].up.^"))["weight"].documentation.value
    edit = (await offers("z = w.stack.^"))["[1]"].text_edit
    assert edit.range == types.Range(editor.at("z = w.stack^."), editor.at("z = w.stack.^"))
    assert (await offers("z = x |> blocks.^")).keys() == {"Mlp", "hidden"}
    names = await offers("z = x |> Co^")
    assert names.keys() >= {"Conv", "relu", "reshape", "Mlp", "Halve", "small", "batch", "f16"}
    assert not names.keys() & {"half", "_bias"}
    assert await offers("z = 1  # w.^") == {}

    names = await editor.complete("return ha^lf")
    assert names.keys() >= {"half", "v", "width", "batch"}
    assert "small" not in names


@pytest.mark.asyncio
async def test_formatting(editor):
    await editor.open('x  ="😀"')
    parameters = types.DocumentFormattingParams(editor.document, types.FormattingOptions(2, True))
    [edit] = await editor.client.text_document_formatting_async(parameters)
    assert (edit.new_text, edit.range.end) == ('x = "😀"\n', types.Position(0, 8))


def converse(*messages, env=None):
    """Sends messages as they are, and returns the exit status and the replies."""
    bodies = [(item if isinstance(item, str) else json.dumps(item)).encode() for item in messages]
    stream = b"".join(b"Content-Length: %d\r\n\r\n%s" % (len(body), body) for body in bodies)
    done = subprocess.run(
        [BINARY, "lsp"], input=stream, capture_output=True, env=env, timeout=60, check=False
    )
    return done.returncode, [json.loads(body) for body in re.split(rb"Content-Length: \d+", done.stdout)[1:]]


def test_bad_messages_get_errors_and_the_session_goes_on():
    status, replies = converse(
        {"id": 1, "method": "textDocument/hover"},
        {"id": 2, "method": "initialize"},
        "{not json",
        {"id": 3, "method": "unheard/of"},
        {"id": 4, "method": "textDocument/hover", "params": {}},
        {"id": 5, "method": "shutdown"},
        {"method": "exit"},
    )
    codes = [reply.get("error", {}).get("code") for reply in replies]
    assert (status, codes) == (0, [-32002, None, -32700, -32601, -32602, None])


def test_typing_downloads_nothing(tmp_path):
    client = tmp_path / "hf"
    client.write_text(f"#!/bin/sh\n: > '{tmp_path}/called'\n")
    client.chmod(0o755)
    text = 'input x: f32[1, 2]\nweights w = "hf://a/b"\noutput y = Linear(x, w, 3) @labels("hf://a/b")\n'
    _, replies = converse(
        {"id": 1, "method": "initialize"},
        {"method": "textDocument/didOpen", "params": {"textDocument": {"uri": "untitled:1", "text": text}}},
        env=os.environ | {"PATH": str(tmp_path), "HF_HUB_CACHE": str(tmp_path / "cache")},
    )
    [warning] = replies[-1]["params"]["diagnostics"]
    assert "not downloaded" in warning["message"]
    assert not (tmp_path / "called").exists()
