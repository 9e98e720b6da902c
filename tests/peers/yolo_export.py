"""Make the forms of YOLO26n that `sparsight bench` times. They take a picture's bytes, at any multiple of 32 pixels.

Its weights are untrained, and its int8 forms are calibrated on noise: neither changes the arithmetic.
"""

import argparse
import contextlib
import logging
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnxslim  # noqa: F401  Without it, Ultralytics would only warn, and export a slower graph.
from bench_worker import Pixels
from onnx import TensorProto, helper, numpy_helper

SIDE = 320


def export(folder: Path, classes: int) -> Path:
    # Ultralytics reads these on import. They keep it off the network and out of the user's settings.
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_VERBOSE="0", YOLO_CONFIG_DIR=str(folder))
    import torch
    from ultralytics import YOLO
    from ultralytics.nn.tasks import yaml_model_load
    from ultralytics.utils import YAML

    torch.manual_seed(1)
    definition = folder / "yolo26n.yaml"
    YAML.save(definition, {**yaml_model_load("yolo26n.yaml"), "nc": classes})
    yolo = YOLO(definition, task="detect")
    # Statistics from one batch keep the activations from fading to denormal numbers, which are slow.
    for layer in yolo.model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
    with torch.no_grad():
        yolo.model.train()(torch.rand(2, 3, SIDE, SIDE))
    # nms=False keeps the model's own head, which needs no suppression.
    return Path(yolo.export(format="onnx", imgsz=SIDE, dynamic=True, nms=False, simplify=True, device="cpu"))


def take_bytes(model: onnx.ModelProto) -> onnx.ModelProto:
    """Move the preprocessing into the graph, and its division by 255 into the first filter."""
    graph = model.graph
    first = next(node for node in graph.node if node.op_type == "Conv")
    weights = next(tensor for tensor in graph.initializer if tensor.name == first.input[1])
    weights.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weights) / np.float32(255), weights.name))
    graph.node.insert(0, helper.make_node("Transpose", ["pixels"], ["planes"], "planes", perm=[0, 3, 1, 2]))
    graph.node.insert(1, helper.make_node("Cast", ["planes"], ["images"], "images", to=TensorProto.FLOAT))
    graph.input[0].CopyFrom(helper.make_tensor_value_info("pixels", TensorProto.UINT8, ["batch", "height", "width", 3]))
    return model


def noise() -> Iterator[dict[str, Pixels]]:
    random = np.random.default_rng(1)
    return ({"pixels": random.integers(256, size=(1, SIDE, SIDE, 3), dtype=np.uint8)} for _ in range(4))


def decoding(source: Path) -> list[str]:
    """Name the nodes after the last convolutions. They mix pixels with scores, so one int8 scale cannot hold them."""
    nodes = onnx.load(source).graph.node
    needed: set[str] = set()
    names = []
    for node in reversed(nodes):
        if node.op_type == "Conv" or needed.intersection(node.output):
            needed.update(node.input)
        else:
            names.append(node.name)
    return names


def quantise_for_onnxruntime(source: Path, target: Path) -> None:
    from onnxruntime.quantization import QuantType, quantize_static

    batches = noise()
    reader = SimpleNamespace(get_next=lambda: next(batches, None))
    quantize_static(source, target, reader, per_channel=True, activation_type=QuantType.QUInt8, nodes_to_exclude=decoding(source))


def quantise_for_openvino(source: Path, target: Path) -> None:
    import nncf
    import openvino

    nncf.set_log_level(logging.ERROR)
    batches = list(noise())
    model = nncf.quantize(
        openvino.convert_model(source),  # unlike read_model, it makes each SiLU one node, which is then fused
        nncf.Dataset(batches),
        preset=nncf.QuantizationPreset.MIXED,
        subset_size=len(batches),
        ignored_scope=nncf.IgnoredScope(names=decoding(source), validate=False),
    )
    openvino.save_model(model, target, compress_to_fp16=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("classes", type=int)
    arguments = parser.parse_args()
    target = arguments.folder.resolve()
    # Ultralytics writes to the working folder.
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch, contextlib.chdir(scratch):
        made = Path(scratch, "made")
        made.mkdir()
        plain = made / "float32.onnx"
        onnx.save(take_bytes(onnx.load(export(made.parent, arguments.classes))), plain)
        quantise_for_onnxruntime(plain, made / "int8.onnx")
        quantise_for_openvino(plain, made / "int8.xml")
        made.rename(target)
