"""libjpeg-turbo, for `sparsight bench`: pixels or a JPEG in, and pixels, a JPEG or a PNG out."""

import simplejpeg
from bench_worker import Peer, Picture, Pixels, Spec, serve


def encode(pixels: Pixels) -> bytes:
    return simplejpeg.encode_jpeg(pixels, quality=75, colorspace="RGB", colorsubsampling="420", fastdct=True)


def decode(jpeg: bytes) -> Pixels:
    return simplejpeg.decode_jpeg(jpeg, fastdct=True, fastupsample=True)


def to_pixels(jpeg: bytes) -> int:
    decode(jpeg)
    return len(jpeg)


def start(spec: Spec) -> Peer[Picture, Pixels] | Peer[Picture, bytes]:
    note = f"libjpeg-turbo: through simplejpeg {simplejpeg.__version__}, quality 75, 4:2:0, fast DCT. It has one thread."
    match spec.job:
        case "pixels to JPEG":
            return Peer(note, spec.pictures, Picture.pixels, lambda pixels: len(encode(pixels)))
        case "JPEG to JPEG":
            return Peer(note, spec.pictures, Picture.jpeg, lambda jpeg: len(encode(decode(jpeg))))
        case "JPEG to pixels":
            return Peer(note, spec.pictures, Picture.jpeg, to_pixels)
    import cv2  # here, so that it counts towards no other job's memory

    note = f"PNG: written by OpenCV {cv2.__version__} at its defaults."
    return Peer(note, spec.pictures, Picture.jpeg, lambda jpeg: len(cv2.imencode(".png", decode(jpeg))[1]))


if __name__ == "__main__":
    serve(start)
