"""Raw pixels to JPEG 2000 with OpenJPEG, for `sparsight bench`."""

import io

import PIL
from bench_worker import Peer, Picture, Spec, serve
from PIL import Image, features

Job = tuple[Image.Image, float]  # a picture, and its compression ratio


def encode(job: Job) -> int:
    picture, ratio = job
    file = io.BytesIO()
    picture.save(file, "JPEG2000", no_jp2=True, irreversible=True, mct=1, quality_mode="rates", quality_layers=[ratio])
    return file.tell()


def start(spec: Spec) -> Peer[Picture, Job]:
    def load(picture: Picture) -> Job:
        pixels = picture.pixels()
        return Image.fromarray(pixels), pixels.size / picture.file(".sps").stat().st_size

    note = (
        f"OpenJPEG: {features.version('jpg_2000')} through Pillow {PIL.__version__}, irreversible, with the colour transform, "
        "aiming at the size of our default frame of each picture."
    )
    return Peer(note, spec.pictures, load, encode)


if __name__ == "__main__":
    serve(start)
