"""Sum up a folder of clean label files, as JSON, with none of Sparsight's code. Needs only Python.

    count_labels.py FORMAT FOLDER

For each class it gives the number of objects, how many are difficult, and the sum of their boxes' edges, weighted
1 to 4 so that swapped edges show. YOLO's boxes stay fractions, and YOLO's and NWPU's classes stay numbers.
"""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

Label = tuple[str, bool, list[float]]


def xml_labels(path: Path) -> Iterator[Label]:
    root = ElementTree.parse(path).getroot()
    for item in root.iter("object"):
        box = item.find("bndbox") if item.find("bndbox") is not None else item.find("robndbox")
        yield item.findtext("name"), item.findtext("difficult") == "1", [float(child.text) for child in box]
    for item in root.iter("HRSC_Object"):
        edges = [float(item.findtext(f"box_{edge}")) for edge in ("xmin", "ymin", "xmax", "ymax")]
        yield "ship", item.findtext("difficult") == "1", edges


def text_labels(kind: str, path: Path) -> Iterator[Label]:
    for line in path.read_text().splitlines():
        fields = re.findall(r"\d+", line) if kind == "NWPU" else line.split()
        if len(fields) < 5 or fields[0] == "DontCare":
            continue
        if kind == "DOTA":
            yield fields[8], fields[9] != "0", list(map(float, fields[:8]))
        elif kind == "KITTI":
            yield fields[0], False, list(map(float, fields[4:8]))
        elif kind == "NWPU":
            yield fields[4], False, list(map(float, fields[:4]))
        else:
            x, y, width, height = map(float, fields[1:])
            yield fields[0], False, [x - width / 2, y - height / 2, x + width / 2, y + height / 2]


def main() -> None:
    kind, paths = sys.argv[1], sorted(Path(sys.argv[2]).iterdir())
    classes: dict[str, dict[str, float]] = {}
    for path in paths:
        for name, difficult, xy in xml_labels(path) if path.suffix == ".xml" else text_labels(kind, path):
            total = classes.setdefault(name, {"objects": 0, "difficult": 0, "edges": 0})
            total["objects"] += 1
            total["difficult"] += difficult
            total["edges"] += min(xy[::2]) + 2 * min(xy[1::2]) + 3 * max(xy[::2]) + 4 * max(xy[1::2])
    json.dump({"files": len(paths), "classes": classes}, sys.stdout)


if __name__ == "__main__":
    main()
