"""Usage: library_cost.py LIBRARY.so. Prints the time to load a compiled model, and its memory.

The memory is what this process gains, the runtime and oneDNN included, by the end of a first run.
"""

import ctypes
import sys
import time
from pathlib import Path

from models import ROOT

# Where qopt_tensor_info has `bytes`, and where the library's image points to the arena's size.
BYTES_FIELD, ARENA_FIELD = 5, 6


def read_resident_mb(*kinds: str) -> float:
    fields = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return sum(int(fields[f"Rss{kind}"].split()[0]) for kind in kinds) * 1024 / 1e6


def main(library: Path) -> None:
    private, mapped = read_resident_mb("Anon"), read_resident_mb("File")
    start = time.perf_counter()
    api = ctypes.CDLL(str(ROOT / "build/lib/libqopt_runtime.so"))
    api.qopt_last_error.restype = ctypes.c_char_p

    def check(status: int) -> None:
        if status:
            sys.exit(api.qopt_last_error().decode())

    model, context = ctypes.c_void_p(), ctypes.c_void_p()
    check(api.qopt_model_load(bytes(library), ctypes.byref(model)))
    check(api.qopt_context_create(model, 0, ctypes.byref(context)))
    seconds = time.perf_counter() - start

    buffers: list[ctypes.Array[ctypes.c_char]] = []
    arguments: list[object] = []
    for kind in "input", "output":
        describe = getattr(api, f"qopt_model_{kind}")
        describe.restype = ctypes.POINTER(ctypes.c_size_t)
        count = getattr(api, f"qopt_model_num_{kind}s")(model)
        pairs: list[int] = []
        for index in range(count):
            size = describe(model, ctypes.c_size_t(index))[BYTES_FIELD]
            buffers.append(ctypes.create_string_buffer(size))
            pairs += ctypes.addressof(buffers[-1]), size
        arguments += (ctypes.c_size_t * len(pairs))(*pairs), ctypes.c_size_t(count)
    check(api.qopt_run(context, *arguments))
    private, mapped = read_resident_mb("Anon") - private, read_resident_mb("File") - mapped

    image = (ctypes.c_size_t * (ARENA_FIELD + 1)).in_dll(ctypes.CDLL(str(library)), "qopt_image")
    arena = ctypes.c_int64.from_address(image[ARENA_FIELD]).value / 1e6
    weights = library.stat().st_size / 1e6
    print(f"load: {seconds:.2f} s; library: {weights:.1f} MB; arena: {arena:.1f} MB")
    for label, mb in [("private", private), ("with shared code", private + mapped)]:
        print(f"resident, {label}: {mb:.1f} MB, {mb / (weights + arena):.2f} times those two")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
