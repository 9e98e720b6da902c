"""Image codecs for `sparsight compare`.

Each request is a JSON line and then packed RGB. So is its answer, which holds what the codec's decoder gave back.
"""

import io
import json
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass

import PIL
from PIL import Image, features


@dataclass(frozen=True)
class Request:
    codec: str
    quality: float
    half: bool
    # For training, where only the pixels matter: skip the slow search for fewer bytes.
    quick: bool
    width: int
    height: int


@dataclass(frozen=True)
class Coded:
    data: bytes
    # What both ends could know beforehand, given the settings and the picture's size.
    container: int


def saved(picture: Image.Image, kind: str, **settings: object) -> bytes:
    file = io.BytesIO()
    picture.save(file, kind, **settings)
    return file.getvalue()


def jpeg(picture: Image.Image, quality: float, quick: bool) -> Coded:
    ways = [{}] if quick else [{"optimize": True}, {"optimize": True, "progressive": True}]
    data = min((saved(picture, "JPEG", quality=round(quality), subsampling="4:2:0", **way) for way in ways), key=len)
    # The Huffman tables depend on the picture. All before them, and the end marker, does not.
    huffman_table, at = 0xC4, 2
    while data[at + 1] != huffman_table:
        at += 2 + int.from_bytes(data[at + 2 : at + 4], "big")
    return Coded(data, at + 2)


def webp(picture: Image.Image, quality: float, quick: bool) -> Coded:
    riff_header = 20
    return Coded(saved(picture, "WEBP", quality=quality, method=2 if quick else 6), riff_header)


def jpeg2000(picture: Image.Image, quality: float, quick: bool) -> Coded:
    """Quality is bits per pixel. OpenJPEG's other target, a PSNR, wipes small objects from smooth images."""
    # Headers must not eat the budget of a small training crop.
    headers = 125 if quick else 0
    pixels = picture.width * picture.height
    ratio = 3 * pixels / (quality * pixels / 8 + headers)
    data = saved(picture, "JPEG2000", no_jp2=True, irreversible=True, mct=1, quality_mode="rates", quality_layers=[ratio], comment=" ")
    start_of_tile, at = 0x90, 2
    while data[at + 1] != start_of_tile:
        at += 2 + int.from_bytes(data[at + 2 : at + 4], "big")
    return Coded(data, at + 2)


def avif(picture: Image.Image, quality: float, quick: bool) -> Coded:
    data = saved(picture, "AVIF", quality=round(quality), speed=9 if quick else 4, max_threads=1, autotiling=False)
    at = 0
    while data[at + 4 : at + 8] != b"mdat":
        at += int.from_bytes(data[at : at + 4], "big")
    return Coded(data, at + 8)


CODECS: dict[str, Callable[[Image.Image, float, bool], Coded]] = {"jpeg": jpeg, "webp": webp, "jpeg2000": jpeg2000, "avif": avif}


def round_trip(request: Request, pixels: bytes) -> tuple[Coded, bytes]:
    size = (request.width, request.height)
    picture = Image.frombytes("RGB", size, pixels)
    if request.half:
        picture = picture.resize(((request.width + 1) // 2, (request.height + 1) // 2), Image.Resampling.LANCZOS)
    coded = CODECS[request.codec](picture, request.quality, request.quick)
    return coded, Image.open(io.BytesIO(coded.data)).resize(size, Image.Resampling.LANCZOS).tobytes()


def versions() -> str:
    libraries = {"libjpeg-turbo": "libjpeg_turbo", "libwebp": "webp", "OpenJPEG": "jpg_2000", "libavif": "avif"}
    if missing := [name for name, feature in libraries.items() if not features.check(feature)]:
        sys.exit(f"this Pillow was built without {', '.join(missing)}")
    return ", ".join([f"Pillow {PIL.__version__}", *(f"{name} {features.version(feature)}" for name, feature in libraries.items())])


def serve() -> None:
    # After an interrupt the trainer finishes its step, so that it can write a checkpoint.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Image.MAX_IMAGE_PIXELS = None
    requests, answers = sys.stdin.buffer, sys.stdout.buffer

    def answer(pixels: bytes = b"", **fields: int | str) -> None:
        answers.write(json.dumps(fields).encode() + b"\n" + pixels)
        answers.flush()

    answer(versions=versions())
    for line in requests:
        request = Request(**json.loads(line))
        coded, pixels = round_trip(request, requests.read(3 * request.width * request.height))
        answer(pixels, bytes=len(coded.data), container_bytes=coded.container)


if __name__ == "__main__":
    serve()
