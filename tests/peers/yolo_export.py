"""Export an untrained YOLO26n to ONNX: fused, float32, fixed size, with its own head that needs no suppression."""

import argparse
import os
import tempfile
from pathlib import Path

import onnxslim  # noqa: F401  Without it, Ultralytics would only warn, and export a slower graph.


def export(target: Path, side: int, classes: int) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        # Ultralytics reads these on import. They keep it off the network and out of the user's settings.
        os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_VERBOSE="0", YOLO_CONFIG_DIR=folder)
        from ultralytics import YOLO
        from ultralytics.nn.tasks import yaml_model_load
        from ultralytics.utils import YAML

        definition = Path(folder, "yolo26n.yaml")
        YAML.save(definition, {**yaml_model_load("yolo26n.yaml"), "nc": classes})
        exported = YOLO(definition, task="detect").export(format="onnx", imgsz=side, nms=False, simplify=True, device="cpu")
        os.replace(exported, target)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", type=Path)
    parser.add_argument("side", type=int)
    parser.add_argument("classes", type=int)
    arguments = parser.parse_args()
    export(arguments.target.resolve(), arguments.side, arguments.classes)
