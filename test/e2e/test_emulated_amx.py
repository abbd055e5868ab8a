"""The kernels for AMX and AVX-512 VNNI on any processor, with those instructions done in C++."""

import ctypes
import re
from pathlib import Path

import numpy as np
import pytest
from onnx_terms import X, build_untyped, noise, op
from support import ROOT, assert_close, execute, oracle, read_build_setting, sqnr
from test_blocks import COLUMNS, PRODUCTS, on_the_grid
from upstream import PREFIX


def pass_by_address(declaration):
    """Defines a vector intrinsic as a call of its namesake in C++."""
    result, name, operands = declaration.groups()
    types = re.findall(r"<[^>]+>", operands)
    stores = "".join(
        f"%p{i} = alloca {t}\nstore {t} %a{i}, ptr %p{i}\n" for i, t in enumerate(types)
    )
    return f"""declare void @{name}(ptr{", ptr" * len(types)})
    define internal {result} @by_value_{name}({", ".join(f"{t} %a{i}" for i, t in enumerate(types))}) {{
      {stores}%out = alloca {result}
      call void @{name}(ptr %out{"".join(f", ptr %p{i}" for i in range(len(types)))})
      %result = load {result}, ptr %out
      ret {result} %result
    }}"""


def run_emulated(tools, text, inputs, like):
    """Returns the outputs, which are shaped `like` those given, and the code."""
    lowered = tools.opt(text, "--qopt-to-llvm=isa=avx512vnni amx=true")
    code = execute(PREFIX / "bin/mlir-translate", "--mlir-to-llvmir", input=lowered)
    code = re.sub(r"@llvm\.(x86[\w.]+)", lambda name: "@" + name[1].replace(".", "_"), code)
    code = re.sub(r"(call <[^>]+>) @x86", r"\1 @by_value_x86", code)
    code = re.sub(r"^declare (<[^>]+>) @(x86\w+)\((.*)\).*", pass_by_address, code, flags=re.M)
    code = re.sub(
        r"^(declare void @x86.*)", lambda line: line[1].replace(" immarg", ""), code, flags=re.M
    )
    code = re.sub(
        r"^declare void @x86.*|call void @x86_t.*",
        lambda line: line[0].replace("i8", "i8 zeroext"),
        code,
        flags=re.M,
    )
    (source := tools.path(".ll")).write_text(code)
    execute(
        *[read_build_setting("CMAKE_CXX_COMPILER"), "-shared", "-fPIC", "-w", "-I", ROOT, source],
        *[Path(__file__).with_name("instructions.cpp"), "-o", path := tools.path(".so")],
    )
    library = ctypes.CDLL(path)
    outputs = {name: np.zeros_like(array) for name, array in like.items()}
    addresses = np.array([array.ctypes.data for array in (*inputs.values(), *outputs.values())])
    arena = np.empty(ctypes.c_int64.in_dll(library, "main_arena_bytes").value + 64, np.uint8)
    library.run_model(library.main_run, addresses.ctypes, arena[-arena.ctypes.data % 64 :].ctypes)
    return outputs, code


@pytest.mark.parametrize("rows", [15, 16, 43, 1400])
def test_weights_in_blocks(tools, rows):
    model = build_untyped([rows, COLUMNS], [*PRODUCTS[1:], op("Relu", PRODUCTS[0])])
    data = {X: on_the_grid(rows)}
    expected = oracle(model, data)
    got, code = run_emulated(tools, tools.translate(model), data, expected)
    assert ("tdpbsud" in code) == (rows >= 16)
    assert_close(got, expected, atol=2e-3)


def test_int8_layers(tools):
    first = op("Relu", op("Conv", X, noise(40, 64, 3, 3) / 24, noise(40), pads=[1, 1, 1, 1]))
    model = build_untyped([1, 64, 9, 11], [op("Conv", first, noise(24, 40, 1, 1))])
    data = {X: noise(1, 64, 9, 11)}
    quantized, _ = tools.quantize(model, data, suffix=".mlir")
    expected = tools.run(quantized, data, "--target=llvm")
    got, code = run_emulated(tools, quantized, data, expected)
    assert "tdpbusd" in code
    assert_close(got, expected)
    assert sqnr(got, oracle(model, data)) > 30
