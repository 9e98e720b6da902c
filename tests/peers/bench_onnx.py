"""Our exported graph under ONNX Runtime, for `sparsight bench`."""

from pathlib import Path

import numpy as np
import numpy.typing as npt
import onnxruntime
from bench_worker import Peer, Picture, Spec, serve
from safetensors.numpy import load_file

Floats = npt.NDArray[np.float32]


def open_session(path: Path | str, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def start(spec: Spec) -> Peer[Picture, Floats]:
    session = open_session(spec.graph, spec.threads)

    def load(picture: Picture) -> Floats:
        return load_file(picture.file(".safetensors"))["measurements"]

    def run(measurements: Floats) -> int:
        session.run(None, {"measurements": measurements})
        return 0

    differences = []
    for picture in spec.pictures:
        ours = load_file(picture.file(".safetensors"))
        theirs = session.run(None, {"measurements": ours["measurements"]})
        differences += [np.abs(level - ours[about.name]).max() for level, about in zip(theirs, session.get_outputs(), strict=True)]
    note = f"ONNX Runtime {onnxruntime.__version__}: the graph of `sparsight export --onnx`, in float32."
    return Peer(note, spec.pictures, load, run, float(np.max(differences)))


if __name__ == "__main__":
    serve(start)
