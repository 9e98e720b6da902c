"""A client in another language, built from nothing but the .proto files.

Subscribes to a detector, sends an image to an encoder as a file and as a stream, asks the
detector about the returned frame, and prints each of the three results as a line of JSON.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from importlib import resources
from pathlib import Path

import grpc
from grpc_tools import protoc

PROTO_ROOT = Path(__file__).resolve().parents[2] / "proto"
PART_BYTES = 64 * 1024
TIMEOUT_SECONDS = 120


def generate_stubs(folder: str) -> None:
    status = protoc.main(
        [
            "protoc",
            f"-I{PROTO_ROOT}",
            f"-I{resources.files('grpc_tools') / '_proto'}",
            f"--python_out={folder}",
            f"--grpc_python_out={folder}",
            *map(str, sorted(PROTO_ROOT.glob("sparsight/v1/*.proto"))),
        ]
    )
    if status != 0:
        sys.exit("protoc failed")


def run(encoder_address: str, detector_address: str, image: Path) -> None:
    from sparsight.v1 import detector_pb2, detector_pb2_grpc, encoder_pb2, encoder_pb2_grpc

    def show(result: detector_pb2.Result) -> None:
        info = result.info
        detections = [
            {
                "class": d.class_name,
                "score": d.score,
                "box": [d.box.x0, d.box.y0, d.box.x1, d.box.y1],
                "polygon": list(zip(d.polygon[::2], d.polygon[1::2], strict=True)),
            }
            for d in result.detections
        ]
        line = {"name": info.name, "width": info.width, "height": info.height, "bytes": info.size_bytes}
        print(json.dumps(line | {"detections": detections}))

    def parts(data: bytes) -> Iterator[encoder_pb2.EncodeStreamRequest]:
        yield encoder_pb2.EncodeStreamRequest(request=encoder_pb2.EncodeRequest(name="stream"), size_bytes=len(data))
        for start in range(0, len(data), PART_BYTES):
            yield encoder_pb2.EncodeStreamRequest(data=data[start : start + PART_BYTES])

    with grpc.insecure_channel(encoder_address) as edge, grpc.insecure_channel(detector_address) as ground:
        encoder = encoder_pb2_grpc.EncoderServiceStub(edge)
        detector = detector_pb2_grpc.DetectorServiceStub(ground)

        events = detector.Subscribe(detector_pb2.SubscribeRequest(), timeout=TIMEOUT_SECONDS)
        events.initial_metadata()  # Returns once the subscription is live.

        data = image.read_bytes()
        request = encoder_pb2.EncodeRequest(image=data, name="file", return_frame=True)
        reply = encoder.Encode(request, timeout=TIMEOUT_SECONDS)
        show(next(events).result)
        encoder.EncodeStream(parts(data), timeout=TIMEOUT_SECONDS)
        show(next(events).result)
        show(detector.Detect(detector_pb2.DetectRequest(frame=reply.frame), timeout=TIMEOUT_SECONDS).result)
        events.cancel()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--encoder", default="127.0.0.1:7410")
    parser.add_argument("--detector", default="127.0.0.1:7420")
    parser.add_argument("image", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as stubs:
        generate_stubs(stubs)
        sys.path.insert(0, stubs)
        run(arguments.encoder, arguments.detector, arguments.image)


if __name__ == "__main__":
    main()
