"""Models that arrive as upstream linalg, with stock mlir-runner as the oracle."""

import re

import numpy as np
import pytest
from linalg_cases import LINALG, TOSA, function
from support import sqnr
from upstream import FROM_TOSA, add_main, constant, mlir_opt, read_shapes, run_main


def run_in_qopt(tools, text, inputs):
    data = {f"input_{i}" if i else "input": array for i, array in enumerate(inputs)}
    (result,) = tools.run(text, data, "--target=llvm").values()
    return result


def assert_raising_keeps_the_numbers(tools, text):
    generator = np.random.default_rng(0)
    inputs = [generator.standard_normal(shape, np.float32) for shape in read_shapes(text)[:-1]]
    raised = tools.opt(text, "--qopt-raise-linalg=strict")
    assert not re.search(r"\b(linalg|tensor|arith)\.", raised)
    expected = run_main(add_main(text, inputs))
    got = run_in_qopt(tools, raised, inputs).reshape(expected.shape)
    np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", LINALG)
def test_linalg(tools, name):
    assert_raising_keeps_the_numbers(tools, LINALG[name])


@pytest.mark.parametrize("name", TOSA)
def test_lowered_tosa(tools, name):
    assert_raising_keeps_the_numbers(tools, mlir_opt(TOSA[name], FROM_TOSA))


def build_network():
    """Convolution, relu, pool and a dense layer, in TOSA's lowering."""
    generator = np.random.default_rng(1)
    shapes = {"w": (8, 3, 3, 3), "b": (8,), "v": (1, 128, 10)}
    body = "".join(constant(n, generator.standard_normal(s) / 4) for n, s in shapes.items())
    body += f"""{constant("zp", np.zeros(1))}
    %c = tosa.conv2d %x, %w, %b, %zp, %zp {{acc_type = f32, dilation = array<i64: 1, 1>,
        pad = array<i64: 1, 1, 1, 1>, stride = array<i64: 1, 1>}}
      : ($x, tensor<8x3x3x3xf32>, tensor<8xf32>, tensor<1xf32>, tensor<1xf32>)
      -> tensor<1x8x8x8xf32>
    %r = tosa.clamp %c {{min_val = 0.0 : f32, max_val = 3.40282347E+38 : f32}}
      : (tensor<1x8x8x8xf32>) -> tensor<1x8x8x8xf32>
    %p = tosa.max_pool2d %r {{kernel = array<i64: 2, 2>, pad = array<i64: 0, 0, 0, 0>,
        stride = array<i64: 2, 2>}} : (tensor<1x8x8x8xf32>) -> tensor<1x4x4x8xf32>
    %shape = tosa.const_shape {{values = dense<[1, 1, 128]> : tensor<3xindex>}}
      : () -> !tosa.shape<3>
    %flat = tosa.reshape %p, %shape : (tensor<1x4x4x8xf32>, !tosa.shape<3>) -> tensor<1x1x128xf32>
    %y = tosa.matmul %flat, %v, %zp, %zp
      : (tensor<1x1x128xf32>, tensor<1x128x10xf32>, tensor<1xf32>, tensor<1xf32>) -> $y"""
    return mlir_opt(function(body, (1, 1, 10), x=(1, 8, 8, 3)), FROM_TOSA)


def test_the_plugin_turns_float_linalg_into_int8_linalg(tools):
    images = np.random.default_rng(2).standard_normal((20, 8, 8, 3), np.float32)
    program, table = add_main(build_network(), [images[:1]]), tools.path(".json")
    saved, report = tools.quantize(program, {"input": images}, "--table", table)
    assert (report["layers"], report["int8_layers"]) == (2, 2)

    passes = f"qopt-raise-linalg,qopt-prepare,qopt-int8{{table={table}}},qopt-to-linalg"
    int8 = mlir_opt(program, passes, plugin=True)
    assert not re.search(r"= qnn\.|!quant\.", int8)
    assert re.search(r"tensor<8x3x3x3xi8>", int8)
    assert not re.search(r"tensor<[\dx]*(3x3x3|128x10|10x128)xf32>", int8)

    got = run_main(int8)
    assert sqnr({"y": got}, {"y": run_main(program)}) > 28
    np.testing.assert_allclose(got, run_in_qopt(tools, saved, [images[:1]]), rtol=1e-4, atol=1e-5)


def test_the_tools_refuse_what_cannot_be_raised(tools):
    text = LINALG["exp"].replace("2x3", "?x3")
    message = tools.refuse("qopt-run", tools.save(text))
    assert "cannot raise 'linalg.exp', as it has a dynamic shape" in message
