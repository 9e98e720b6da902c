"""Give Shapely's IoU for pairs of rotated rectangles, as JSON on the standard streams. Needs `pip install shapely`.

Input is a list of pairs of [cx, cy, w, h, angle], with the angle in radians from the x axis towards the y axis.
"""

import json
import sys

import numpy as np
import shapely


def polygons(rectangles: np.ndarray) -> np.ndarray:
    cx, cy, w, h, angle = rectangles.T[:, :, None]
    corners = cx + 1j * cy + np.exp(1j * angle) * (w * [-1, 1, 1, -1] + 1j * h * [-1, -1, 1, 1]) / 2
    return shapely.polygons(np.stack([corners.real, corners.imag], axis=-1))


def main() -> None:
    pairs = np.array(json.load(sys.stdin))
    a, b = polygons(pairs[:, 0]), polygons(pairs[:, 1])
    shared = shapely.area(shapely.intersection(a, b))
    json.dump((shared / (shapely.area(a) + shapely.area(b) - shared)).tolist(), sys.stdout)


if __name__ == "__main__":
    main()
