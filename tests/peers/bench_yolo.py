"""YOLO26n under ONNX Runtime, for `sparsight bench`: the network alone, or JPEG to boxes."""

import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import numpy.typing as npt
import onnxruntime
import simplejpeg
from bench_jpeg import encode
from bench_worker import Peer, Pixels, Spec, serve

MIN_SCORE = 0.3
Floats = npt.NDArray[np.float32]


def exported(spec: Spec) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "sparsight")
    path = cache / f"yolo26n-{version('ultralytics')}-{spec.side}-{spec.classes}.onnx"
    if not path.exists():
        print(f"exporting {path}", file=sys.stderr)
        # In another process, so that PyTorch does not count towards this one's memory.
        script = Path(__file__).with_name("yolo_export.py")
        subprocess.run([sys.executable, script, path, str(spec.side), str(spec.classes)], check=True)
    return path


def open_session(spec: Spec) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = spec.threads
    # An untrained network's activations fade towards denormal numbers, which some processors are slow at.
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    return onnxruntime.InferenceSession(exported(spec), options, providers=["CPUExecutionProvider"])


def start(spec: Spec) -> Peer[Floats] | Peer[bytes]:
    session = open_session(spec)
    planes = np.empty((1, 3, spec.side, spec.side), np.float32)

    def to_planes(picture: Pixels) -> Floats:
        np.multiply(picture.transpose(2, 0, 1), np.float32(1 / 255), out=planes[0])
        return planes

    def network(images: Floats) -> int:
        session.run(None, {"images": images})
        return 0

    def boxes(jpeg: bytes) -> Floats:
        picture = simplejpeg.decode_jpeg(jpeg, fastdct=True, fastupsample=True)
        rows: Floats = session.run(None, {"images": to_planes(picture)})[0][0]
        return rows[rows[:, 4] >= MIN_SCORE]

    def jpeg_to_boxes(jpeg: bytes) -> int:
        boxes(jpeg)
        return len(jpeg)

    note = (
        f"YOLO26n: ultralytics {version('ultralytics')} under ONNX Runtime {onnxruntime.__version__}, float32, fused, "
        f"{spec.classes} classes. Its weights are untrained: it does the same arithmetic whatever they are."
    )
    if spec.operation == "network":
        return Peer(note, len(spec.pixels), lambda index: to_planes(spec.picture(index)), network)
    return Peer(note, len(spec.pixels), lambda index: encode(spec.picture(index)), jpeg_to_boxes)


if __name__ == "__main__":
    serve(start)
