"""A Sparsight model in PyTorch, built from the architecture in its file. It follows pkg/model/network.go.

As a program, it runs the tensor "input" of one safetensors file, and writes each level's output to another.
"""

import argparse
import json

import torch
import torch.nn.functional as F
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

CELL_WIDTH = 32
VARIANCE_FLOOR = 1e-4
STATISTICS_RATE = 0.02


def channels_last(x: Tensor) -> Tensor:
    """Sparsight's batch, height, width, channels is PyTorch's channels_last layout."""
    return x.permute(0, 3, 1, 2)


class Twin:
    def __init__(self, path: str, training: bool) -> None:
        self.training = training
        self.weights: dict[str, Tensor] = {}
        with safe_open(path, "pt") as file:
            self.architecture = json.loads(file.metadata()["sparsight.model"])["architecture"]
            for key in file.keys():
                if key.startswith("weights."):
                    self.add(key.removeprefix("weights."), file.get_tensor(key).float())

    def add(self, name: str, stored: Tensor) -> None:
        layer, kind = name.rsplit(".", 1)
        if kind == "moments":
            square, mean = stored[0, 0]
            self.weights |= {f"{layer}.mean": mean.clone(), f"{layer}.variance": (square - mean * mean).clamp(min=0)}
        elif kind == "affine":
            scale, shift = (row.clone().requires_grad_(self.training) for row in stored[0, 0])
            self.weights |= {f"{layer}.scale": scale, f"{layer}.shift": shift}
        else:
            if kind == "cells":  # pixel_shuffle wants each channel's places together, not each place's channels
                stored = stored.unflatten(3, (-1, CELL_WIDTH)).transpose(3, 4).flatten(3)
            kernel = stored.permute(3, 2, 0, 1).clone(memory_format=torch.channels_last)
            self.weights[name] = kernel.requires_grad_(self.training and kind == "filter")

    def conv_norm(self, layer: str, x: Tensor, stride: int = 1) -> Tensor:
        kernel, *norm = (self.weights[f"{layer}.{part}"] for part in ("filter", "mean", "variance", "scale", "shift"))
        x = F.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        return F.batch_norm(x, *norm, training=self.training, momentum=STATISTICS_RATE, eps=VARIANCE_FLOOR)

    def conv_norm_relu(self, layer: str, x: Tensor, stride: int = 1) -> Tensor:
        return self.conv_norm(layer, x, stride).relu_()

    def residual(self, layer: str, x: Tensor) -> Tensor:
        return self.conv_norm(f"{layer}.b", self.conv_norm_relu(f"{layer}.a", x)).add_(x).relu_()

    def output(self, layer: str, x: Tensor) -> Tensor:
        kernel, scale, shift = (self.weights[f"{layer}.{part}"] for part in ("filter", "scale", "shift"))
        return F.conv2d(x, kernel * scale.view(-1, 1, 1, 1), shift)

    def stem(self, measurements: Tensor) -> Tensor:
        x = F.conv2d(measurements, self.weights["stem.cells"])
        return self.conv_norm_relu("stem.mix", F.pixel_shuffle(x, round((x.shape[1] / CELL_WIDTH) ** 0.5)))

    def backbone(self, x: Tensor) -> list[Tensor]:
        features = []
        for i, stage in enumerate(self.architecture["stages"]):
            x = self.conv_norm_relu(f"backbone.{i}.entry", x, stride=2 if i else 1)
            for block in range(stage["blocks"]):
                x = self.residual(f"backbone.{i}.{block}", x)
            features.append(x)
        return features

    def neck(self, features: list[Tensor]) -> list[Tensor]:
        merged: list[Tensor] = []
        for i in reversed(range(len(features))):
            x = self.conv_norm(f"neck.{i}", features[i])
            if merged:
                x += F.interpolate(merged[0], scale_factor=2)
            merged.insert(0, x.relu_())
        return merged

    def head(self, level: int, x: Tensor) -> Tensor:
        x = self.conv_norm_relu(f"head.{level}.a", x)
        return self.output(f"head.{level}.output", self.conv_norm_relu(f"head.{level}.b", x))

    def __call__(self, measurements: Tensor) -> list[Tensor]:
        return [self.head(level, x) for level, x in enumerate(self.neck(self.backbone(self.stem(measurements))))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for argument in ("model", "input", "output"):
        parser.add_argument(argument)
    paths = parser.parse_args()
    levels = Twin(paths.model, training=False)(channels_last(load_file(paths.input)["input"]))
    save_file({str(i): level.permute(0, 2, 3, 1).contiguous() for i, level in enumerate(levels)}, paths.output)
