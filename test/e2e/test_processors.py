"""Each limit that the other tests set selects the kernels of its own instruction set."""

import re

import numpy as np
import pytest
from processors import ISAS, limit_to, list_int8_kernels
from quantized_ir import Function, Quant


def large_layer():
    f = Function(rng := np.random.default_rng(0))
    x = f.random((1, 8, 16, 64), Quant("u8", 1.0))
    weights = f.constant(rng.integers(-63, 64, (32, 3, 3, 64)), Quant("i8", 1.0))
    f.results["y"] = f.layer(x, weights, result=Quant("u8", 1000.0, 128))
    return str(f), {x.name: x.data}


@pytest.mark.parametrize("isa", ISAS)
def test_generated_kernels_follow_the_limit(tools, isa):
    profile, _ = tools.profile(*large_layer(), "--target=llvm", env=limit_to(isa))
    (kernel,) = list_int8_kernels(profile)
    assert re.fullmatch(rf"conv \d+x\d+ {ISAS[isa].generated}", kernel)


@pytest.mark.parametrize("isa", ISAS)
def test_onednn_kernels_follow_the_limit(tools, isa):
    env = limit_to(isa) | {"ONEDNN_VERBOSE": "profile_exec"}
    model, data = large_layer()
    library = tools.compile(model, "--cpu=x86-64")
    log = tools.call("qopt-run", library, "--input", tools.save(data), env=env).stdout
    (kernel,) = re.findall(r"exec,cpu,convolution,([^,]+),", log)
    assert kernel.endswith(ISAS[isa].onednn)
