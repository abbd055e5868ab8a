"""Packs a check that verifies and times qopt's GPU kernels wherever there is an NVIDIA driver."""

import argparse
import lzma
import math
import re
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args, get_type_hints

import numpy as np
from numpy.typing import NDArray
from seeded_models import (
    build_gemm,
    build_hybrid,
    build_mobile,
    build_resnet,
    build_transformer,
    build_windows,
)

import qopt

HERE = Path(__file__).resolve().parent
RUNNER = Path(qopt.__file__).parents[2] / "bin/qopt-gpu-check"
# Between a CPU and a GPU, a value near a tie may round the other way in any layer.
NETWORK_SQNR_DB = 30
# tf32 keeps 11 bits of each factor.
FLOAT_SQNR_DB = 50
EXACT = math.inf


class Pack:
    def __init__(self, folder: Path, options: qopt.options.LibraryOptions, ranks: int) -> None:
        self.folder, self.options, self.ranks = folder, options, ranks

    def add(
        self,
        model: qopt.Model,
        samples: NDArray[Any],
        batches: Mapping[str, int],
        min_sqnr_db: float = NETWORK_SQNR_DB,
    ) -> None:
        """`batches` has the size of each case, which the samples are repeated to fill."""
        stem = next(iter(batches))
        run = model.compile(target="llvm" if min_sqnr_db == EXACT else "onednn")
        for index, array in enumerate([samples, *run(samples).values()]):
            array.tofile(self.folder / f"{stem}.{index}")
        for name, batch in batches.items():
            print(f"compiling {name}", flush=True)
            self.options["shape"] = {"x": (batch, *samples.shape[1:])}
            for rank in range(self.ranks):
                library = self.folder / (f"{name}+{rank}.so" if rank else f"{name}.so")
                self.options["gpu_tile_rank"] = rank
                model.save_library(library, **self.options)
                library.with_suffix(".h").unlink()
            with (self.folder / "cases.txt").open("a") as cases:
                print(name, stem, min_sqnr_db, file=cases)

    def add_cases(self, small: bool) -> None:
        rng = np.random.default_rng(1)
        images = rng.standard_normal((8, 3, 36, 28), np.float32)
        hybrid = build_hybrid()
        self.add(qopt.quantize(hybrid, images, min_sqnr=0), images[:3], {"hybrid": 5})
        self.add(qopt.load(hybrid), images[:3], {"hybrid-float": 5}, FLOAT_SQNR_DB)
        integers = qopt.quantize(
            build_mobile([(24, 2)], 28), images[:, :, :28], min_sqnr=0, integer_only=True
        )
        self.add(integers, images[:3, :, :28].copy(), {"integer-only": 5}, EXACT)
        pixels = rng.integers(0, 256, (3, 48, 14, 18), np.uint8)
        self.add(qopt.load(build_windows()), pixels, {"windows": 5}, EXACT)
        for size in [128] if small else [1024, 4096]:
            rows = rng.integers(0, 256, (37, size), np.uint8)
            self.add(qopt.load(build_gemm(size)), rows, {f"gemm-{size}": size}, EXACT)

        width, length, batch = (64, 20, 2) if small else (768, 128, 32)
        tokens = rng.standard_normal((8, length, width), np.float32)
        block = qopt.quantize(build_transformer(width, length), tokens, min_sqnr=0)
        self.add(block, tokens[:2], {f"transformer-{batch}": batch})

        stages, side = ((1, 1), 32) if small else ((3, 4, 6, 3), 224)
        images = rng.standard_normal((8, 3, side, side), np.float32)
        # Plain noise gives all images nearly one result, which would hide a mix-up of samples.
        images += rng.standard_normal((8, 3, 1, 1), np.float32)
        mobile = build_mobile([(24, 2), (32, 3), (64, 4), (160, 3)][: len(stages)], side)
        self.add(qopt.quantize(mobile, images, min_sqnr=0), images[:3], {f"mobile-{batch}": batch})
        batches = {"resnet-2": 2} if small else {f"resnet50-{n}": n for n in (1, 32, 128)}
        self.add(qopt.quantize(build_resnet(stages, side), images, min_sqnr=0), images[:3], batches)

    def add_runner(self) -> None:
        for path in RUNNER, HERE / "run", HERE / "peers.py":
            shutil.copy(path, self.folder)
        (self.folder / "lib").mkdir()
        needed = subprocess.run(["ldd", RUNNER], capture_output=True, text=True, check=True).stdout
        for name, path in re.findall(r"(lib(?:gomp|omp|stdc\+\+|gcc_s)\S+) => (.+) \(", needed):
            shutil.copy(path, self.folder / "lib" / name)


def write_archive(folder: Path, path: Path) -> None:
    # A window that holds a whole library, so that weights which several share count once.
    filters = [{"id": lzma.FILTER_LZMA2, "preset": 0, "dict_size": 64 << 20}]
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        partial = Path(scratch, path.name)
        with lzma.open(partial, "w", filters=filters) as xz, tarfile.open(None, "w", xz) as tar:
            tar.add(folder, "qopt-gpu-check")
        partial.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="a .tar.xz file")
    architectures = get_args(get_type_hints(qopt.options.LibraryOptions)["gpu_arch"])
    parser.add_argument("--gpu-arch", choices=architectures, default="sm_90a")
    parser.add_argument(
        "--tiles", type=int, default=1, help="how many to check and time for each layer"
    )
    parser.add_argument("--small", action="store_true", help="cases that an emulator can run")
    args = parser.parse_args()
    if not args.output.name.endswith(".tar.xz") or not args.output.parent.is_dir():
        parser.exit(1, f"error: '{args.output}' must be a .tar.xz file in a folder that exists\n")

    if args.tiles < 1:
        parser.exit(1, "error: --tiles must be at least 1\n")

    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "pack")).mkdir()
        pack = Pack(
            folder, {"target": "cuda", "gpu_arch": args.gpu_arch, "cpu": "x86-64"}, args.tiles
        )
        pack.add_cases(args.small)
        pack.add_runner()
        write_archive(folder, args.output)
    print(f"{args.output}: {args.output.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
