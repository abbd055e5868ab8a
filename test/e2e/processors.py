"""Runs a test on the instruction set that it names, or skips it.

ONEDNN_MAX_CPU_ISA is only an upper limit, so a processor that lacks the set would pass the test on
other kernels. With that variable set for the whole suite, the tests run as on an older processor.
"""

import os
import sys
from functools import cache
from typing import NamedTuple

import pytest
from support import BUILD, execute

LIMIT = "ONEDNN_MAX_CPU_ISA"
AMX = "AVX512_CORE_AMX"


class Isa(NamedTuple):
    # oneDNN's dnnl_cpu_isa_t, in which each set has the bits of those that it includes.
    bits: int
    # The end of the name that a profile gives to qopt's kernel for a large int8 layer.
    generated: str
    # The end of the name of oneDNN's kernel for that layer.
    onednn: str


ISAS = {
    "SSE41": Isa(0x1, "sse2", "sse41"),
    "AVX": Isa(0x3, "sse2", "sse41"),
    "AVX2": Isa(0x7, "avx2", "avx2"),
    "AVX2_VNNI": Isa(0xF, "avxvnni", "avx2_vnni"),
    "AVX512_CORE": Isa(0x27, "avx512bw", "avx512_core"),
    "AVX512_CORE_VNNI": Isa(0x67, "avx512vnni", "avx512_core_vnni"),
    AMX: Isa(0xFEF, "amx avx512vnni", "amx"),
}


@cache
def find_effective_isa(limit):
    """Asks in a process of its own, since oneDNN reads the limit only once."""
    code = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).dnnl_get_effective_cpu_isa())"
    backend = BUILD / "lib/libqopt_onednn.so"
    return int(execute(sys.executable, "-S", "-c", code, backend, env={LIMIT: limit}))


def limit_to(isa):
    """The environment in which the tools use `isa`. "ALL" is whatever this processor has."""
    if isa == "ALL":
        return {}
    bits = ISAS[isa].bits
    if find_effective_isa(os.environ.get(LIMIT, isa)) & bits != bits:
        pytest.skip(f"this processor lacks {isa}")
    return {LIMIT: isa}


def list_int8_kernels(profile):
    """The implementation of each int8 layer and product."""
    return [step["implementation"] for step in profile["steps"] if step["int8_multiply_adds"]]
