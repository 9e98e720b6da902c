"""The peers' side of `sparsight bench`: JSON lines on the standard streams, as pkg/bench describes."""

import json
import os
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Generic, TypeVar

import numpy as np
import numpy.typing as npt

Pixels = npt.NDArray[np.uint8]
Input = TypeVar("Input")


@dataclass(frozen=True)
class Spec:
    operation: str
    threads: int
    side: int
    classes: int
    model: str
    pixels: list[str]
    frames: list[str]
    batches: str

    def picture(self, index: int) -> Pixels:
        return np.fromfile(self.pixels[index], np.uint8).reshape(self.side, self.side, 3)


@dataclass(frozen=True)
class Peer(Generic[Input]):
    """Only `run` is timed. It returns the size of the coded picture, or 0 where there is none."""

    note: str
    inputs: int
    load: Callable[[int], Input]
    run: Callable[[Input], int]

    def time_pass(self) -> dict[str, float]:
        seconds, size = 0.0, 0
        for index in range(self.inputs):
            loaded = self.load(index)
            start = time.perf_counter()
            size += self.run(loaded)
            seconds += time.perf_counter() - start
        return {"seconds": seconds / self.inputs, "bytes": size / self.inputs}


def rest() -> dict[str, float]:
    """Wait until the thread pools stop spinning, so that they take nothing from the next contender."""
    interval, tries = 0.02, 250
    for _ in range(tries):
        before = time.process_time()
        time.sleep(interval)
        if time.process_time() - before < interval / 20:
            return {}
    sys.exit("the peer's threads never go idle: unset OMP_WAIT_POLICY and the like")


def serve(start: Callable[[Spec], Peer[Input]]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Whatever a library prints must not pass for an answer.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    given = json.loads(sys.stdin.readline())
    peer = start(Spec(**{field.name: given[field.name] for field in fields(Spec)}))
    print(json.dumps({"note": peer.note}), file=answers)
    for request in sys.stdin:
        print(json.dumps(rest() if json.loads(request) == "rest" else peer.time_pass()), file=answers)
