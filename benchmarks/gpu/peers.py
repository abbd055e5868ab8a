"""Usage: peers.py results.tsv. Times PyTorch on the same cases, each as a CUDA graph."""

import csv
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

STAGES = (3, 4, 6, 3)
# Padded, so that cuDNN can use tensor cores for the first layer.
IMAGE_CHANNELS = 4


def prepare_gemm(size: int) -> Callable[[], Any]:
    """In the layout that cuBLASLt is fastest on, and like qopt's into int32."""
    lhs, rhs = torch.randint(-127, 128, (2, size, size), dtype=torch.int8, device="cuda")
    return lambda: torch._int_mm(lhs, rhs.t())


def prepare_resnet50(batch: int) -> Callable[[], Any]:
    """Channels last, with the batch norms folded, and cuDNN's fused bias, sum and ReLU."""

    def conv(inputs: int, outputs: int, size: int, stride: int = 1) -> Any:
        layer = torch.nn.Conv2d(inputs, outputs, size, stride, padding=size // 2)
        return layer.to("cuda", torch.float16, memory_format=torch.channels_last)

    def fused(layer: Any, x: Any, residual: Any = None) -> Any:
        rest = layer.bias, layer.stride, layer.padding, layer.dilation, 1
        if residual is None:
            return torch.cudnn_convolution_relu(x, layer.weight, *rest)
        return torch.cudnn_convolution_add_relu(x, layer.weight, residual, 1, *rest)

    stem, blocks, channels = conv(IMAGE_CHANNELS, 64, 7, 2), [], 64
    for stage, count in enumerate(STAGES):
        for index in range(count):
            width, stride = 64 << stage, 2 if stage > 0 and index == 0 else 1
            shortcut = conv(channels, 4 * width, 1, stride) if index == 0 else torch.nn.Identity()
            # It would be a pass of its own, and can be folded into the bias of the sum.
            shortcut.bias = None
            layers = conv(channels, width, 1), conv(width, width, 3, stride)
            blocks.append((*layers, conv(width, 4 * width, 1), shortcut))
            channels = 4 * width
    classify = torch.nn.Linear(channels, 1000).to("cuda", torch.float16)
    images = torch.randn(batch, IMAGE_CHANNELS, 224, 224).to(
        "cuda", torch.float16, memory_format=torch.channels_last
    )

    def infer() -> Any:
        x = functional.max_pool2d(fused(stem, images), 3, 2, 1)
        for narrow, spatial, widen, shortcut in blocks:
            x = fused(widen, fused(spatial, fused(narrow, x)), shortcut(x))
        return classify(x.mean((2, 3)))

    return infer


def measure_ms(work: Callable[[], Any]) -> float:
    # cuDNN picks its kernels in the first calls, which a graph cannot hold.
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(5):
            work()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()

    def replay(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            graph.replay()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) * 1000 / count

    count = int(20 / replay(3)) + 1
    return statistics.median(replay(count) for _ in range(20))


PEERS = {"gemm": ("cuBLASLt int8", prepare_gemm), "resnet50": ("cuDNN fp16", prepare_resnet50)}


def main(path: str) -> None:
    torch.backends.cudnn.benchmark = True
    torch.set_grad_enabled(False)
    print(f"\nPyTorch {torch.__version__}\ncase\tpeer\tpeer_ms\tqopt_ms\tspeed_up")
    with open(path) as file:
        for row in csv.DictReader(file, delimiter="\t"):
            kind, _, size = row["case"].partition("-")
            if kind in PEERS and row["verdict"] == "ok":
                peer, prepare = PEERS[kind]
                work = prepare(int(size))
                torch.cuda.synchronize()
                theirs, ours = measure_ms(work), float(row["device_ms"])
                print(f"{row['case']}\t{peer}\t{theirs:.4f}\t{ours:.4f}\t{theirs / ours:.2f}")


if __name__ == "__main__":
    main(sys.argv[1])
