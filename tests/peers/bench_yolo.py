"""YOLO26n under ONNX Runtime or OpenVINO, for `sparsight bench`: a JPEG or pixels to boxes."""

import fcntl
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path

import numpy as np
import numpy.typing as npt
import simplejpeg
from bench_jpeg import decode, encode
from bench_worker import Peer, Picture, Pixels, Spec, serve

MIN_SCORE = 0.3
STRIDE = 32
# Attention grows with the square of the area, so a picture longer than LONGEST is cut into tiles.
LONGEST, TILE = 2048, 1024

Floats = npt.NDArray[np.float32]
Network = Callable[[Pixels], Floats]


def exported(classes: int) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "sparsight")
    versions = "-".join(version(package) for package in ("ultralytics", "onnxruntime", "nncf"))
    folder = cache / f"yolo26n-{versions}-{classes}"
    cache.mkdir(parents=True, exist_ok=True)
    with open(cache / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # workers start together
        if not folder.exists():
            print(f"exporting {folder}", file=sys.stderr)
            # In another process, so that PyTorch does not count towards this one's memory.
            subprocess.run([sys.executable, Path(__file__).with_name("yolo_export.py"), folder, str(classes)], check=True)
    return folder


def under_onnxruntime(spec: Spec, folder: Path) -> tuple[Network, str]:
    from bench_onnx import open_session

    session = open_session(folder / ("int8.onnx" if spec.numbers else "float32.onnx"), spec.threads)
    note = f"ONNX Runtime {version('onnxruntime')}: float32, or int8 by its static quantiser."
    return lambda batch: session.run(None, {"pixels": batch})[0], note


def under_openvino(spec: Spec, folder: Path) -> tuple[Network, str]:
    import openvino

    core = openvino.Core()
    model = core.read_model(folder / ("int8.xml" if spec.numbers else "float32.onnx"))
    requests: dict[tuple[int, ...], openvino.InferRequest] = {}

    def network(batch: Pixels) -> Floats:
        # Fixed shapes are faster than dynamic ones. Each is compiled while the worker warms up, and so is not timed.
        if batch.shape not in requests:
            model.reshape(list(batch.shape))
            settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": spec.threads}
            requests[batch.shape] = core.compile_model(model, "CPU", settings).create_infer_request()
        return requests[batch.shape].infer([batch], share_inputs=True, share_outputs=True)[0]

    numbers = core.get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name()
    return network, f"OpenVINO {version('openvino')}: its default precision, {numbers} here, or int8 by NNCF; compiled for each size."


def tiles(pixels: Pixels) -> Iterator[tuple[int, int, Pixels]]:
    """Yield each tile's left and top, and a batch of it alone, padded."""
    height, width, _ = pixels.shape
    side = TILE if max(height, width) > LONGEST else LONGEST
    for top in range(0, height, side):
        for left in range(0, width, side):
            tile = pixels[top : top + side, left : left + side]
            rows, columns, _ = tile.shape
            if rows % STRIDE or columns % STRIDE:
                padded = np.zeros((rows + -rows % STRIDE, columns + -columns % STRIDE, 3), np.uint8)
                padded[:rows, :columns] = tile
                tile = padded
            yield left, top, np.ascontiguousarray(tile)[None]


def halved(picture: Picture) -> bytes:
    return encode(simplejpeg.decode_jpeg(picture.jpeg(), min_height=picture.height // 2, min_width=picture.width // 2))


def start(spec: Spec) -> Peer[Picture, Pixels] | Peer[bytes, bytes]:
    run_under = under_openvino if spec.runtime == "OpenVINO" else under_onnxruntime
    network, runtime = run_under(spec, exported(spec.classes))
    note = f"YOLO26n of ultralytics {version('ultralytics')}, untrained, fused, {spec.classes} classes, under {runtime}"

    def boxes(pixels: Pixels) -> list[Floats]:
        found = []
        for left, top, batch in tiles(pixels):
            rows = network(batch)[0]
            found.append(rows[rows[:, 4] >= MIN_SCORE] + np.float32([left, top, left, top, 0, 0]))
        return found

    def from_pixels(pixels: Pixels) -> int:
        boxes(pixels)
        return 0

    def from_jpeg(jpeg: bytes) -> int:
        boxes(decode(jpeg))
        return len(jpeg)

    if spec.job == "pixels to boxes":
        return Peer(note, spec.pictures, Picture.pixels, from_pixels)
    return Peer(note, list(map(halved if spec.half else Picture.jpeg, spec.pictures)), bytes, from_jpeg)


if __name__ == "__main__":
    serve(start)
