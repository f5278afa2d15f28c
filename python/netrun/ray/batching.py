"""Runs several requests as one batch, so that each gets what it would have got alone."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

import netrun
from netrun.ray.signature import Array, Signature, Tensors

# So many batches must agree with their requests run one by one, before batches are trusted.
TRIAL_BATCHES = 3
# Another batch size has other tactics, which round differently.
TRIAL_TOLERANCE = 0.01

logger = logging.getLogger(__name__)


@dataclass
class Answer:
    outputs: Tensors
    batch_size: int


Outcome = Answer | netrun.Error


class EngineFailed(Exception):
    """The engine no longer runs what it ran before, as after a fault of the GPU."""


class Batcher:
    """For one thread at a time."""

    def __init__(self, engine: netrun.Engine, max_batch: int | None = None) -> None:
        self.signature = Signature.of(engine)
        self.max_batch = max(1, min(self.signature.max_batch, max_batch or self.signature.max_batch))
        self._context = engine.create_context()
        self._trials_left = TRIAL_BATCHES
        self._has_warned = False
        self._last_good: Tensors | None = None

    def run(self, requests: Sequence[Tensors]) -> list[Outcome]:
        """An answer or an error for each request, in their order."""
        outcomes: dict[int, Outcome] = {}
        for group in self._groups(requests):
            outcomes.update(zip(group, self._run_group([requests[i] for i in group]), strict=True))
        return [outcomes[i] for i in range(len(requests))]

    def _groups(self, requests: Sequence[Tensors]) -> Iterator[list[int]]:
        """The positions of requests that differ only in their first axis, and fit in one batch."""
        alike = defaultdict(list)
        for i, request in enumerate(requests):
            key = frozenset((name, array.dtype, array.shape[1:]) for name, array in request.items())
            alike[key].append(i)
        for positions in alike.values():
            group: list[int] = []
            total = 0
            for i in positions:
                rows = self._rows(requests[i])
                if group and total + rows > self.max_batch:
                    yield group
                    group, total = [], 0
                group.append(i)
                total += rows
            yield group

    def _rows(self, request: Tensors) -> int:
        return len(next(iter(request.values()))) if self.signature.batch else 1

    def _run_group(self, requests: list[Tensors]) -> list[Outcome]:
        if len(requests) == 1:
            return [self._run_alone(requests[0])]
        try:
            answers = self._run_together(requests)
        except netrun.Error:
            half = len(requests) // 2
            return self._run_group(requests[:half]) + self._run_group(requests[half:])
        return self._after_trial(requests, answers) if self._trials_left else list(answers)

    def _run_together(self, requests: list[Tensors]) -> list[Answer]:
        outputs = self._context.run(concatenate(requests))
        ends = np.cumsum([self._rows(request) for request in requests]).tolist()
        return [
            Answer({name: array[start:end] for name, array in outputs.items()}, ends[-1])
            for start, end in zip([0, *ends[:-1]], ends, strict=True)
        ]

    def _run_alone(self, request: Tensors) -> Outcome:
        try:
            outputs = self._context.run(request)
        except netrun.Error as error:
            self._check_engine()
            return error
        self._last_good = request
        return Answer(outputs, self._rows(request))

    def _check_engine(self) -> None:
        """A request takes the blame for an error only if the engine still works."""
        try:
            if self._last_good is not None:
                self._context.run(self._last_good)
        except netrun.Error as error:
            raise EngineFailed(str(error)) from error

    def _after_trial(self, requests: list[Tensors], answers: list[Answer]) -> list[Outcome]:
        """Shapes do not tell whether a network mixes the rows of a batch, as a mean over all axes does."""
        first = requests[0]
        are_copies = all(np.array_equal(first[name], other[name]) for other in requests for name in first)
        # Load generators send copies of one request, which need only one run, and prove nothing.
        alone = (
            [self._run_alone(first)] * len(requests) if are_copies else list(map(self._run_alone, requests))
        )
        if not all(map(_agree, answers, alone)):
            self._trials_left = TRIAL_BATCHES
            if not self._has_warned:
                logger.warning(
                    "A batch gave other results than its requests gave one by one, so those were used. If "
                    "the network mixes values along '%s', a maximum batch of 1 saves this work.",
                    self.signature.batch,
                )
            self._has_warned = True
            return alone
        if not are_copies:
            self._trials_left -= 1
        return list(answers)


def concatenate(parts: Sequence[Tensors]) -> Tensors:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _agree(together: Answer, alone: Outcome) -> bool:
    return isinstance(alone, Answer) and all(
        _close(together.outputs[name], expected) for name, expected in alone.outputs.items()
    )


def _close(actual: Array, expected: Array) -> bool:
    if actual.shape != expected.shape or expected.dtype.kind in "biu":
        return np.array_equal(actual, expected)
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    scale = np.abs(expected).max(where=np.isfinite(expected), initial=0)
    return np.allclose(actual, expected, rtol=0, atol=TRIAL_TOLERANCE * scale, equal_nan=True)
