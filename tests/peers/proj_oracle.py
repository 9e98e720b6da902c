"""Answer questions about positions with PROJ, as JSON on the standard streams. Needs `pip install pyproj`.

Input is a list of {"crs", "x", "y"}, and output each one's longitude and latitude on its CRS's own datum.
"""

import functools
import json
import sys

from pyproj import CRS, Transformer


@functools.cache
def to_degrees(name: str) -> Transformer:
    crs = CRS(name)
    return Transformer.from_crs(crs, crs.geodetic_crs, always_xy=True)


def main() -> None:
    answers = [to_degrees(point["crs"]).transform(point["x"], point["y"]) for point in json.load(sys.stdin)]
    json.dump([{"lon": lon, "lat": lat} for lon, lat in answers], sys.stdout)


if __name__ == "__main__":
    main()
