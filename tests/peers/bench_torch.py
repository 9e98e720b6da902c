"""A training step of the same network in PyTorch, for `sparsight bench`. It follows pkg/train/optimiser.go."""

import torch
from bench_worker import Peer, Spec, serve
from safetensors.torch import load_file
from torch import Tensor
from twin import Twin, channels_last

MUON_RATE, MUON_MOMENTUM, WEIGHT_DECAY = 0.015, 0.95, 0.05
ADAM_RATE, ADAM_BETAS = 0.004, (0.9, 0.99)


def whitener(x: Tensor) -> Tensor:
    """Five Newton-Schulz steps, on the small matrix x·xᵀ as in our trainer, which is less work than on x."""
    a, b, c, steps = 3.4445, -4.7750, 2.0315, 5
    gram = x @ x.T
    trace = gram.trace() + 1e-30
    gram /= trace
    for step in range(steps):
        factor = torch.addmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal().add_(a)
        q: Tensor = factor @ q if step else factor * trace.rsqrt()
        if step < steps - 1:
            gram = factor @ gram @ factor
    return q


def as_matrix(kernel: Tensor) -> Tensor:
    """A row for each output channel. For channels_last, this is a view."""
    return kernel.permute(0, 2, 3, 1).flatten(1)


class Trainer:
    def __init__(self, model: str, numbers: torch.dtype) -> None:
        self.autocast = torch.autocast("cpu", torch.bfloat16, enabled=numbers == torch.bfloat16)
        self.twin = Twin(model, training=True)
        trainable = {name: weight for name, weight in self.twin.weights.items() if weight.requires_grad}
        hidden = [name for name in trainable if name.endswith(".filter") and ".output." not in name]
        self.filters = [trainable.pop(name) for name in hidden]
        self.momenta = [torch.zeros_like(as_matrix(kernel)) for kernel in self.filters]
        self.adam = torch.optim.Adam(trainable.values(), ADAM_RATE, ADAM_BETAS, eps=1e-10, fused=True)
        self.seeds: dict[torch.Size, list[Tensor]] = {}

    def step(self, batch: Tensor) -> int:
        with self.autocast:
            levels = self.twin(batch)
        if batch.shape not in self.seeds:  # fixed gradients stand in for the loss
            self.seeds[batch.shape] = [torch.randn_like(level) / level.numel() for level in levels]
        torch.autograd.backward(levels, self.seeds[batch.shape])
        self.muon()
        self.adam.step()
        self.adam.zero_grad()
        return 0

    @torch.no_grad()
    def muon(self) -> None:
        for kernel, momentum in zip(self.filters, self.momenta, strict=True):
            grad, kernel.grad = as_matrix(kernel.grad), None
            torch.add(grad, momentum, alpha=MUON_MOMENTUM, out=momentum)
            grad.add_(momentum, alpha=MUON_MOMENTUM)
            rate = MUON_RATE * max(1, grad.shape[0] / grad.shape[1]) ** 0.5
            as_matrix(kernel).addmm_(whitener(grad), grad, beta=1 - MUON_RATE * WEIGHT_DECAY, alpha=-rate)


def start(spec: Spec) -> Peer[Tensor, Tensor]:
    torch.manual_seed(1)
    torch.set_flush_denormal(True)
    torch.set_num_threads(spec.threads)
    numbers = {"float32": torch.float32, "bfloat16": torch.bfloat16}[spec.numbers]
    batches = [batch.to(numbers) for batch in load_file(spec.batches).values()]
    note = (
        f"PyTorch {torch.__version__}: eager, channels_last, bfloat16 by autocast; forward, backward and the same Muon and Adam "
        "update, on batches that our trainer made. It is not charged for making crops, assigning labels or the loss."
    )
    return Peer(note, batches, channels_last, Trainer(spec.weights, numbers).step)


if __name__ == "__main__":
    serve(start)
