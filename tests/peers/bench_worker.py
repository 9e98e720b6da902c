"""The peers' side of `sparsight bench`: JSON lines on the standard streams, as pkg/bench describes."""

import json
import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import numpy.typing as npt

Pixels = npt.NDArray[np.uint8]


@dataclass(frozen=True)
class Picture:
    stem: str
    width: int
    height: int

    def file(self, ending: str) -> Path:
        return Path(self.stem + ending)

    def pixels(self) -> Pixels:
        return np.fromfile(self.file(".rgb"), np.uint8).reshape(self.height, self.width, 3)

    def jpeg(self) -> bytes:
        return self.file(".jpg").read_bytes()


@dataclass(frozen=True)
class Spec:
    job: str
    threads: int
    classes: int
    weights: str
    graph: str
    batches: str
    pictures: list[Picture]
    numbers: str = ""
    runtime: str = ""
    half: bool = False
    device: str = "cpu"
    batch: int = 1
    captured: bool = False


@dataclass(frozen=True)
class Peer[Source, Input]:
    """Only `run` is timed. It returns the size of the coded picture, or 0 where there is none."""

    note: str
    sources: Sequence[Source]
    load: Callable[[Source], Input]
    run: Callable[[Input], int]
    difference: float | None = None
    gpu: str = ""
    batch: int = 1  # pictures in a source

    def time_pass(self, count: int) -> dict[str, float]:
        seconds, size = 0.0, 0
        for source in self.sources[:count]:
            loaded = self.load(source)
            start = time.perf_counter()
            size += self.run(loaded)
            seconds += time.perf_counter() - start
        return {"seconds": seconds / count / self.batch, "bytes": size / count}


def rest() -> dict[str, float]:
    """Wait until the thread pools stop spinning, so that they take nothing from the next contender."""
    interval, tries = 0.02, 250
    for _ in range(tries):
        before = time.process_time()
        time.sleep(interval)
        if time.process_time() - before < interval / 20:
            return {}
    sys.exit("the peer's threads never go idle: unset OMP_WAIT_POLICY and the like")


def serve[Source, Input](start: Callable[[Spec], Peer[Source, Input]]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Whatever a library prints must not pass for an answer.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    given = json.loads(sys.stdin.readline())
    given["pictures"] = [Picture(**picture) for picture in given["pictures"] or []]
    peer = start(Spec(**{field.name: given[field.name] for field in fields(Spec) if field.name in given}))
    peer.time_pass(len(peer.sources))
    print(json.dumps({"note": peer.note, "difference": peer.difference, "gpu": peer.gpu}), file=answers)
    for request in map(json.loads, sys.stdin):
        answer = rest() if request == "rest" else peer.time_pass(1 if request == "warm" else len(peer.sources))
        print(json.dumps(answer), file=answers)
