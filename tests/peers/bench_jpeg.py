"""Raw pixels to JPEG with libjpeg-turbo, for `sparsight bench`."""

import simplejpeg
from bench_worker import Peer, Pixels, Spec, serve


def encode(picture: Pixels) -> bytes:
    return simplejpeg.encode_jpeg(picture, quality=75, colorspace="RGB", colorsubsampling="420", fastdct=True)


def start(spec: Spec) -> Peer[Pixels]:
    note = f"libjpeg-turbo: through simplejpeg {simplejpeg.__version__}, 4:2:0, fast DCT. It has one thread."
    return Peer(note, len(spec.pixels), spec.picture, lambda picture: len(encode(picture)))


if __name__ == "__main__":
    serve(start)
