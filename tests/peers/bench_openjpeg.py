"""Raw pixels to JPEG 2000 with OpenJPEG, for `sparsight bench`."""

import io
import os

import PIL
from bench_worker import Peer, Spec, serve
from PIL import Image, features

Job = tuple[Image.Image, float]  # a picture, and its compression ratio


def encode(job: Job) -> int:
    picture, ratio = job
    file = io.BytesIO()
    picture.save(file, "JPEG2000", no_jp2=True, irreversible=True, mct=1, quality_mode="rates", quality_layers=[ratio])
    return file.tell()


def start(spec: Spec) -> Peer[Job]:
    def load(index: int) -> Job:
        pixels = spec.picture(index)
        return Image.fromarray(pixels), pixels.size / os.path.getsize(spec.frames[index])

    note = (
        f"OpenJPEG: {features.version('jpg_2000')} through Pillow {PIL.__version__}, irreversible, with the colour transform, "
        "aiming at the size of our default frame of each picture."
    )
    return Peer(note, len(spec.pixels), load, encode)


if __name__ == "__main__":
    serve(start)
