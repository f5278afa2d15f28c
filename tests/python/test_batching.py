"""Joining requests and rows into batches, on real engines but without Ray."""

from types import SimpleNamespace

import numpy as np
import pytest

import netrun
from netrun.ray.batching import Answer, Batcher, EngineFailed
from netrun.ray.data import Infer
from netrun.ray.signature import Signature

HEAD = "dim batch in 1..8\ndim n in 1..4\ninput x: i64[batch, n]\n"
SQUARES = HEAD + "squares = arange(10) ** 2\nt[b, i] = squares[x[b, i]]\noutput y = t"


def engine_of(script):
    return netrun.compile(script, device="cpu")


def stage(script, keep_inputs=False):
    return Infer(SimpleNamespace(load_engine=lambda: engine_of(script)), keep_inputs)


@pytest.mark.parametrize(
    ("outputs", "batch"),
    [
        ("output y = concat([x, x], 1)", "batch"),
        ("output y = transpose(x, [1, 0])", None),
        ("output y = x + 1\noutput total = sum(x)", None),
        ("t[i, j] = x[i, 0] * x[j, 0]\noutput y = t", None),
        ("t[i, j < batch + 1] = x[i, 0]\noutput y = t", None),
        ("index, count = nonzero(x[0], 4)\nt[i, j < extent(count, 4)] = x[i, 0]\noutput y = t", None),
    ],
)
def test_the_batch_dimension(outputs, batch):
    assert Signature.of(engine_of(HEAD + outputs)).batch == batch


@pytest.mark.parametrize("max_batch", [None, 1, 5])
def test_each_request_gets_its_own_outcome(seed, max_batch):
    chance = np.random.default_rng(seed)
    requests = [{"x": chance.integers(11, size=chance.integers(1, [4, 3]))} for _ in range(200)]
    outcomes = Batcher(engine_of(SQUARES), max_batch).run(requests)
    sizes = set()
    for request, outcome in zip(requests, outcomes, strict=True):
        if request["x"].max() == 10:
            assert "out of range" in str(outcome)
        else:
            np.testing.assert_array_equal(outcome.outputs["y"], request["x"] ** 2, strict=True)
            sizes.add(outcome.batch_size)
    assert max(sizes) == {None: 8, 1: 3, 5: 5}[max_batch]


def test_a_network_that_mixes_rows_is_found_out(caplog):
    batcher = Batcher(engine_of(HEAD + "output y = x / max(x)"))
    for _ in range(5):
        batcher.run([{"x": np.array([[1, 2]])}] * 2)
    assert not caplog.text
    for _ in range(5):
        first, _ = batcher.run([{"x": np.array([[1, 2]])}, {"x": np.array([[1, 4]])}])
        assert first.outputs["y"].tolist() == [[0.5, 1]]
    assert caplog.text.count("mixes values along 'batch'") == 1


def test_a_broken_engine_is_not_the_requests_fault():
    engine = engine_of(SQUARES)
    context = engine.create_context()
    engine.create_context = lambda: context
    batcher, good = Batcher(engine), {"x": np.array([[3]])}
    assert isinstance(batcher.run([good])[0], Answer)
    context.run = lambda _: engine.run({})
    with pytest.raises(EngineFailed):
        batcher.run([good])


def test_a_stage_cuts_rows_into_batches():
    columns = {"key": np.arange(21), "x": np.arange(42).reshape(21, 2) % 10}
    result = stage(SQUARES)(columns)
    assert list(result) == ["key", "y"]
    np.testing.assert_array_equal(result["y"], columns["x"] ** 2)
    assert list(stage(SQUARES, keep_inputs=True)(columns)) == ["key", "x", "y"]


@pytest.mark.parametrize(
    "script", [SQUARES, "dim n in 1..4\ninput x: i64[n]\noutput y = x * x\noutput s = sum(x)"]
)
def test_a_stage_takes_rows_of_different_shapes(script):
    rows = [np.arange(i % 3 + 1) + i % 5 for i in range(21)]
    result = stage(script)({"x": np.fromiter(rows, object)})
    assert [row.tolist() for row in result["y"]] == [(row**2).tolist() for row in rows]


def test_a_stage_says_what_is_wrong():
    run, x = stage(SQUARES), np.ones((2, 2), int)
    with pytest.raises(ValueError, match=r"no column feeds the input 'x': the dataset has \['z'\]"):
        run({"z": x})
    with pytest.raises(ValueError, match="the output 'y' would replace a column"):
        run({"x": x, "y": x})
    with pytest.raises(netrun.Error, match="out of range"):
        run({"x": x * 10})
