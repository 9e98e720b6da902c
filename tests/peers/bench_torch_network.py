"""Inference of the same network in PyTorch, eager or as a CUDA graph, for the gpu suite of `sparsight bench`."""

import sys
from collections.abc import Callable
from itertools import cycle, islice

import torch
import torch.nn.functional as F
from bench_worker import Peer, Spec, serve
from safetensors.torch import load_file
from torch import Tensor
from twin import VARIANCE_FLOOR, Twin

MAX_DISTANCE = 0.01
Network = Callable[[Tensor], list[Tensor]]


class Folded(Twin):
    """Each normalisation is folded into its convolution, as in our engine."""

    def __init__(self, path: str, device: torch.device, numbers: torch.dtype) -> None:
        super().__init__(path, training=False)
        weights = self.weights
        for layer in [name.removesuffix(".filter") for name in weights if name.endswith(".filter")]:
            scale, shift = weights[f"{layer}.scale"], weights[f"{layer}.shift"]
            if f"{layer}.mean" in weights:
                scale *= (weights[f"{layer}.variance"] + VARIANCE_FLOOR).rsqrt()
                shift -= weights[f"{layer}.mean"] * scale
            weights[f"{layer}.filter"] *= scale.view(-1, 1, 1, 1)
        self.weights = {name: weight.to(device, numbers) for name, weight in weights.items()}

    def conv_norm(self, layer: str, x: Tensor, stride: int = 1) -> Tensor:
        kernel = self.weights[f"{layer}.filter"]
        return F.conv2d(x, kernel, self.weights[f"{layer}.shift"], stride, kernel.shape[-1] // 2)

    def output(self, layer: str, x: Tensor) -> Tensor:
        return self.conv_norm(layer, x)


def capture(network: Network, held: Tensor) -> Network:
    """The result reads the tensor that it was captured with, whatever it is given."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            network(held)
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        levels = network(held)

    def replay(_: Tensor) -> list[Tensor]:
        graph.replay()
        return levels

    return replay


def start(spec: Spec) -> Peer[Tensor, Tensor]:
    torch.set_grad_enabled(False)
    torch.set_num_threads(spec.threads)
    torch.backends.cudnn.benchmark = True
    device = torch.device(spec.device)
    on_gpu = device.type == "cuda"
    numbers, runtime = (torch.float16, torch.cuda) if on_gpu else (torch.float32, torch.cpu)
    runtime.set_device(device)

    ours = [load_file(picture.file(".safetensors")) for picture in spec.pictures]
    images = torch.cat([tensors["measurements"] for tensors in islice(cycle(ours), max(spec.batch, len(ours)))])
    batches = images.to(device, numbers, memory_format=torch.channels_last).split(spec.batch)
    held = torch.zeros_like(batches[0])
    network: Network = Folded(spec.weights, device, numbers)
    if spec.captured:
        network = capture(network, held)

    def load(batch: Tensor) -> Tensor:
        held.copy_(batch)
        runtime.synchronize()
        return held

    def run(batch: Tensor) -> int:
        network(batch)
        runtime.synchronize()
        return 0

    for level, theirs in enumerate(network(load(batches[0]))):
        want = ours[0][f"level{level}"][0]
        distance = float((theirs[0].float().cpu() - want).norm() / want.norm())
        if not distance <= MAX_DISTANCE:
            sys.exit(f"PyTorch's level {level} differs from our float32 by {distance:.1%}")
    note = (
        f"PyTorch {torch.__version__}: the same network in {numbers}, channels_last, with normalisations folded and cuDNN's "
        "autotuner on. Its input is already on the device and its output stays there, while we are charged for both transfers."
    )
    return Peer(note, batches, load, run, gpu=torch.cuda.get_device_name() if on_gpu else "", batch=spec.batch)


if __name__ == "__main__":
    serve(start)
