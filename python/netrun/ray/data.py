"""A Ray Data stage that runs an engine on every row."""

import os
from collections.abc import Sequence

import numpy as np
import ray.data

from netrun.ray.batching import Answer, Batcher, concatenate
from netrun.ray.signature import Array, Tensors
from netrun.ray.workers import Network, Workers, plan_workers


def infer(
    dataset: ray.data.Dataset,
    network: Network,
    *,
    batch_size: int = 256,
    keep_inputs: bool = False,
    device: str | None = None,
    workers: int | None = None,
    threads: int | None = None,
    plugins: Sequence[str | os.PathLike[str]] = (),
) -> ray.data.Dataset:
    """Feeds each input from the column of its name, and adds a column for each output. Others pass through.

    A row is one item of the batch, or a whole input if the network has no batch dimension. A worker takes
    `batch_size` rows at a time. The rows of a worker that dies go to another, and come out once.
    """
    # The stages around this one need a core to run on.
    plan = plan_workers(
        network, device=device, count=workers, threads=threads, plugins=plugins, spare_cores=1
    )
    return dataset.map_batches(
        Infer,
        fn_constructor_args=(plan, keep_inputs),
        batch_size=batch_size,
        batch_format="numpy",
        compute=ray.data.ActorPoolStrategy(size=plan.count),
        udf_modifying_row_count=False,
        **plan.options,
    )


class Infer:
    def __init__(self, workers: Workers, keep_inputs: bool) -> None:
        self._batcher = Batcher(workers.load_engine())
        self._signature = self._batcher.signature
        self._keep_inputs = keep_inputs

    def __call__(self, columns: Tensors) -> Tensors:
        inputs = self._signature.inputs
        if missing := [name for name in inputs if name not in columns]:
            raise ValueError(f"no column feeds the input '{missing[0]}': the dataset has {list(columns)}")
        kept = {name: column for name, column in columns.items() if self._keep_inputs or name not in inputs}
        if taken := [name for name in self._signature.outputs if name in kept]:
            raise ValueError(f"the output '{taken[0]}' would replace a column: rename or drop that first")
        rows = len(next(iter(columns.values())))
        return kept | self._infer({name: columns[name] for name in inputs}, rows)

    def _infer(self, columns: Tensors, rows: int) -> Tensors:
        if not self._signature.batch:
            return _stack(self._run([_row(columns, i) for i in range(rows)]))
        # A column whose rows differ in shape holds objects.
        if any(column.dtype == object for column in columns.values()):
            items = [{name: array[None] for name, array in _row(columns, i).items()} for i in range(rows)]
            return _stack([_row(outputs, 0) for outputs in self._run(items)])
        size = self._batcher.max_batch
        parts = [{name: array[i : i + size] for name, array in columns.items()} for i in range(0, rows, size)]
        return concatenate(self._run(parts))

    def _run(self, requests: list[Tensors]) -> list[Tensors]:
        results = []
        for outcome in self._batcher.run(requests):
            if not isinstance(outcome, Answer):
                raise outcome
            results.append(outcome.outputs)
        return results


def _row(columns: Tensors, i: int) -> Tensors:
    return {name: np.asarray(column[i]) for name, column in columns.items()}


def _stack(rows: list[Tensors]) -> Tensors:
    return {name: _column([row[name] for row in rows]) for name in rows[0]}


def _column(values: list[Array]) -> Array:
    if len({value.shape for value in values}) == 1:
        return np.stack(values)
    return np.fromiter(values, dtype=object)
