"""No kernel goes past a buffer, and those for AMX and VNNI are right, on any processor."""

import pytest
from checked import PROCESSORS, CheckedModel
from onnx_terms import X, build_untyped, noise, op
from open_graphs import open_model
from small_networks import encoder, sentences
from support import SEEDS, assert_close, assert_equal, oracle, sqnr
from test_blocks import COLUMNS, PRODUCTS, on_the_grid
from test_open_shapes import give_ranges, try_shapes

import qopt


@pytest.mark.parametrize("rows", [15, 43, 1400, "open"])
def test_weights_in_blocks_with_amx(tools, rows):
    model = build_untyped([rows, COLUMNS], [*PRODUCTS[1:], op("Relu", PRODUCTS[0])])
    is_open = rows == "open"
    checked = CheckedModel(tools, tools.translate(model), "amx", [(8, COLUMNS)] * is_open)
    assert ("tdpbsud" in checked.code) == (rows != 15)
    for count in [1, 15, 16, 17, 47] if is_open else [rows]:
        data = {X: on_the_grid(count)}
        expected = oracle(model, data)
        for got in checked.run(data, expected):
            assert_close(got, expected, atol=2e-3)


def test_int8_layers_with_amx(tools):
    first = op("Relu", op("Conv", X, noise(40, 64, 3, 3) / 24, noise(40), pads=[1, 1, 1, 1]))
    model = build_untyped([1, 64, 9, 11], [op("Conv", first, noise(24, 40, 1, 1))])
    data = {X: noise(1, 64, 9, 11)}
    checked = CheckedModel(tools, tools.quantize(model, data)[0], "amx")
    assert "tdpbusd" in checked.code
    for got in checked.run(data, expected := oracle(model, data)):
        assert sqnr(got, expected) > 30


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("is_quantized", [False, True])
def test_random_open_graphs(tools, seed, is_quantized):
    model, shapes = open_model(seed, steps=6, most=33 if seed % 2 == 0 else 129)
    path = tools.save(tools.translate(model))
    if is_quantized:
        path, _ = tools.quantize(model, {X: noise(*shapes[0])})
    checked = CheckedModel(tools, path, list(PROCESSORS)[seed % 3], shapes[:1])
    loops = qopt.load_library(tools.compile(path, give_ranges(model, shapes[0]), "--target=llvm"))
    results = list(try_shapes(loops, shapes[:7]))
    assert len(results) >= 3
    for data, expected in results:
        for got in checked.run(data, expected):
            assert sqnr(got, expected) > (30 if is_quantized else 80)


@pytest.mark.parametrize("processor", PROCESSORS)
def test_an_open_integer_only_transformer(tools, processor):
    quantized, _ = tools.quantize(encoder(), sentences(8, 24), "--integer-only")
    checked = CheckedModel(tools, quantized, processor, [(2, 24)] * 2)
    for shape in (1, 1), (2, 17), (1, 65):
        expected = tools.run(quantized, data := sentences(*shape))
        for got in checked.run(data, expected):
            assert_equal(got, expected)
