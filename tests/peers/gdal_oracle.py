"""Write small images with GDAL, and say what GDAL reads in any image. Needs `pip install rasterio`.

    gdal_oracle.py write FOLDER          writes one file for each way of storing pixels
    gdal_oracle.py read FOLDER FILE...   prints JSON, and leaves each file's samples and mask in FOLDER
"""

import json
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import rasterio
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.transform import Affine

WIDTH, HEIGHT = 75, 53
TILES = {"tiled": True, "blockxsize": 32, "blockysize": 16}
Options = dict[str, object]


def pattern(count: int, dtype: str, bits: int) -> np.ndarray:
    """Smooth waves, which lossy codecs keep, with a little noise, which shows a sample out of place."""
    band, y, x = np.mgrid[:count, :HEIGHT, :WIDTH]
    share = 0.5 + 0.45 * np.sin(x / 19 + band) * np.cos(y / 17 + band / 2) + (x * 7 + y * 13 + band) % 5 / 400
    if dtype.startswith("float"):
        return share.astype(dtype)
    limits = np.iinfo(dtype)
    low, high = (0, 2**bits - 1) if bits else (limits.min, limits.max)
    return np.round(low + share * (high - low)).astype(dtype)


def variants() -> Iterator[tuple[str, Options]]:
    layouts = {"strips": {"blockysize": 7}, "strip": {"blockysize": HEIGHT}, "tiles": TILES}
    for compress in ("none", "lzw", "deflate", "zstd", "packbits"):
        for layout, blocks in layouts.items():
            for interleave in ("pixel", "band"):
                yield f"{compress}_{layout}_{interleave}", {"compress": compress, "interleave": interleave, **blocks}
    for dtype in ("uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "float64"):
        for order in ("little", "big"):
            for predictor in (1, 2, 3) if dtype.startswith("float") else (1, 2):
                yield f"{dtype}_{order}_predictor{predictor}", {
                    "dtype": dtype, "endianness": order, "predictor": predictor, "bigtiff": "yes" if predictor == 2 else "no",
                    "compress": ("lzw", "deflate", "zstd")[predictor - 1], **TILES}
    for bits in (1, 2, 4, 7, 10, 11, 12, 14):
        for order, count in (("little", 3), ("big", 1)):
            yield f"{bits}bit_{order}", {"dtype": "uint8" if bits < 8 else "uint16", "nbits": bits, "endianness": order, "count": count}
    yield "float16", {"dtype": "float32", "nbits": 16, "compress": "deflate", "predictor": 3}
    for count in (1, 2, 5, 8):
        yield f"{count}bands", {"count": count, "dtype": "uint16", "compress": "lzw", "predictor": 2, "interleave": "band"}
    for name, blocks in {"tiles": TILES, "strips": {"blockysize": 16}}.items():
        jpeg = {"compress": "jpeg", "jpeg_quality": 95, **blocks}
        yield f"lossy_jpeg_ycbcr_{name}", {**jpeg, "photometric": "ycbcr"}
        yield f"lossy_jpeg_rgb_{name}", jpeg
        yield f"lossy_jpeg_planar_{name}", {**jpeg, "interleave": "band"}
        yield f"lossy_jpeg_grey_{name}", {**jpeg, "count": 1, "jpegtablesmode": 0}
        yield f"lossy_jpeg_4bands_{name}", {**jpeg, "count": 4, "photometric": "rgb", "alpha": "unspecified"}
    yield "lossy_jpeg_mask", {"compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": 95, "mask": True, "overviews": True, **TILES}
    yield "lossy_webp_tiles", {"compress": "webp", **TILES}
    yield "webp_alpha_tiles", {"compress": "webp", "webp_lossless": True, "count": 4, "hole": True, **TILES}
    yield "zstd_level22", {"compress": "zstd", "zstd_level": 22, "blockysize": HEIGHT}
    yield "palette", {"count": 1, "palette": True, "nodata": 0, "hole": True}
    yield "palette4", {"count": 1, "palette": True, "nbits": 4}
    yield "palette16", {"count": 1, "palette": True, "dtype": "uint16"}
    yield "alpha", {"count": 4, "hole": True}
    yield "alpha_grey", {"count": 2, "alpha": "yes", "hole": True}
    yield "alpha16", {"count": 4, "dtype": "uint16", "photometric": "rgb", "alpha": "yes", "hole": True}
    yield "bgr", {"dtype": "uint16", "roles": (ColorInterp.blue, ColorInterp.green, ColorInterp.red)}
    for dtype, nodata in (("uint8", 0), ("uint16", 65535), ("int16", -9999), ("float32", float("nan")), ("float32", -0.1)):
        yield f"nodata_{dtype}_{nodata}", {"dtype": dtype, "nodata": nodata, "hole": True}
        yield f"sparse_{dtype}_{nodata}", {"dtype": dtype, "nodata": nodata, "hole": True, "sparse_ok": True, **TILES}
    yield "sparse", {"hole": True, "sparse_ok": True, "compress": "deflate", **TILES}
    yield "mask16", {"dtype": "uint16", "mask": True, "overviews": True, "blockysize": 9}
    yield "cog", {"driver": "COG", "mask": True, "blocksize": 128, "overview_count": 1}
    yield "point", {"point": True}
    turned = Affine(0.4, 0.3, 412000, 0.3, -0.4, 5300000)
    yield "turned", {"transform": turned}
    yield "turned_point", {"transform": turned, "point": True}
    yield "south_up", {"transform": Affine(0.5, 0, 412000, 0, 0.5, 5300000)}
    yield "degrees", {"crs": "EPSG:4326", "transform": Affine(1e-5, 0, 11.5, 0, -1e-5, 48.1)}
    yield "mercator", {"crs": "EPSG:3857"}
    yield "mercator_esri", {"crs": "EPSG:3857", "geotiff_keys_flavor": "esri_pe"}
    yield "keys_1.1", {"geotiff_version": "1.1"}
    yield "compound", {"crs": "EPSG:32633+5773"}
    yield "british", {"crs": "EPSG:27700"}
    yield "feet", {"crs": "+proj=utm +zone=33 +datum=WGS84 +units=us-ft"}
    yield "control_points", {"transform": None, "gcps": [GroundControlPoint(r, c, 412000 + c, 5300000 - r) for r in (0, 9) for c in (0, 9)]}
    plain = {"crs": None, "transform": None}
    yield "unplaced", plain
    yield "deep.png", {"driver": "PNG", "dtype": "uint16", **plain}
    yield "deep_alpha.png", {"driver": "PNG", "dtype": "uint16", "count": 4, "hole": True, **plain}
    yield "lossy_picture.jpg", {"driver": "JPEG", "quality": 95, **plain}
    yield "lossy_picture.webp", {"driver": "WEBP", **plain}
    yield "lossy_alpha.webp", {"driver": "WEBP", "count": 4, "hole": True, **plain}
    yield "picture.webp", {"driver": "WEBP", "lossless": True, "count": 4, "hole": True, **plain}
    yield "picture.bmp", {"driver": "BMP", **plain}


def write(path: Path, options: Options) -> None:
    profile = {"driver": "GTiff", "count": 3, "dtype": "uint8", "crs": "EPSG:32633",
               "transform": Affine(0.5, 0, 412000, 0, -0.5, 5300000), **options}
    extra = {key: profile.pop(key, None) for key in ("hole", "mask", "overviews", "palette", "point", "roles")}
    samples = pattern(profile["count"], profile["dtype"], profile.get("nbits", 0))
    hole = np.s_[..., 13:35, 27:70]
    if extra["hole"] and profile["count"] in (2, 4):
        samples[-1][hole] = 0
    elif extra["hole"]:
        samples[hole] = profile.get("nodata", 0)
    with rasterio.open(path, "w", width=WIDTH, height=HEIGHT, **profile) as out:
        if extra["point"]:
            out.update_tags(AREA_OR_POINT="Point")
        if extra["roles"]:
            out.colorinterp = extra["roles"]
        if extra["palette"]:
            size = 2 ** profile.get("nbits", 8 * samples.itemsize)
            out.write_colormap(1, {i: (i * 16 % 256, (255 - i) % 256, i * 7 % 256, 255) for i in range(size)})
        out.write(samples)
        if extra["mask"]:
            mask = np.full((HEIGHT, WIDTH), 255, "uint8")
            mask[hole] = 0
            out.write_mask(mask)
        if extra["overviews"]:
            out.build_overviews([2, 4])


def read(path: str, prefix: Path) -> dict[str, object]:
    with rasterio.open(path) as image:
        samples = image.read()
        samples.astype(samples.dtype.newbyteorder("<")).tofile(f"{prefix}.samples")
        has_mask = MaskFlags.all_valid not in image.mask_flag_enums[0]
        (image.dataset_mask() if has_mask else np.ones(image.shape, "uint8")).tofile(f"{prefix}.mask")
        roles = [role.name for role in image.colorinterp]
        if {"red", "green", "blue"} <= set(roles):
            colour = [roles.index(name) for name in ("red", "green", "blue")]
        else:
            colour = [0, 1, 2] if image.count >= 3 else [0, 0, 0]
        return {
            "path": path, "prefix": str(prefix), "width": image.width, "height": image.height, "bands": image.count,
            "type": image.dtypes[0], "colour": colour,
            "palette": [entry[:3] for _, entry in sorted(image.colormap(1).items())] if "palette" in roles else None,
            "epsg": horizontal_code(image.crs), "transform": None if image.transform.is_identity else image.transform.to_gdal(),
        }


def horizontal_code(crs: rasterio.CRS | None) -> int:
    if crs is None:
        return 0
    parts = crs.to_dict(projjson=True).get("components")
    return (rasterio.CRS.from_user_input(json.dumps(parts[0])) if parts else crs).to_epsg() or 0


def main() -> None:
    warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
    command, folder = sys.argv[1], Path(sys.argv[2])
    with rasterio.Env(GDAL_PAM_ENABLED=False, GDAL_TIFF_INTERNAL_MASK=True):
        if command == "write":
            for name, options in variants():
                write(folder / (name if options.get("driver", "COG") != "COG" else f"{name}.tif"), options)
        else:
            json.dump([read(path, folder / str(i)) for i, path in enumerate(sys.argv[3:])], sys.stdout)


if __name__ == "__main__":
    main()
