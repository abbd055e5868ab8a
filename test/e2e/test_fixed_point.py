"""The integer ops, bit for bit, against Python's own integers and worked examples."""

import numpy as np
import pytest
from onnx_terms import X, build_model, noise, op
from processors import limit_to
from quantized_ir import Function, Quant
from support import SEEDS, TARGETS, assert_equal

I32 = Quant("i32", 1.0)


def shift_right(x, bits, away):
    return (x + (1 << bits >> 1) - (away and x < 0 and bits > 0)) >> bits


def rescale(x, multiplier, shift, pre_shift, away):
    if pre_shift is not None:
        limit = (2**31 - 1) // max(multiplier, 1)
        x = min(max(shift_right(x, pre_shift, away), -limit), limit)
    return shift_right(x * multiplier, shift, away)


def extreme(f, shape, quant):
    """Of every size, with both ends of the range."""
    low, high = quant.limits
    x = f.random(shape, quant)
    x.data[...] >>= f.rng.integers(0, 8 * x.data.itemsize, shape).astype(x.data.dtype)
    x.data[0], x.data[1] = low, high
    return x


def check(tools, f, target, *flags, env=None):
    model = tools.opt(str(f), *flags) if flags else str(f)
    got = tools.run(model, {x.name: x.data for x in f.arguments}, f"--target={target}", env=env)
    assert_equal(got, {name: value.data for name, value in f.results.items()})


@pytest.mark.parametrize("seed", SEEDS)
def test_rescale(tools, seed):
    f = Function(rng := np.random.default_rng(seed))
    sources = [Quant("i32", [1.0] * 8, axis=1), I32, Quant("u8", 1.0, 9), Quant("i16", 1.0, -7)]
    sources.append(Quant("i32", [1.0] * 8, axis=1, narrowed=(-(2**17), 2**17)))
    results = [I32, Quant("u8", 1.0, 100), Quant("i16", 1.0, narrowed=(-999, 500))]
    for index in range(30):
        source, result = sources[index % 5], results[rng.integers(3)]
        narrow, away, count = index >= 20, 15 <= index < 25, np.size(source.scale)
        multipliers = rng.integers(0, 2**31, count) >> rng.integers(0, 31, count)
        if rng.random() < 0.3:
            multipliers[:] = 1 << rng.integers(31)
        least = 0 if narrow else rng.choice([0, 20, 33])
        shifts = rng.integers(least, 32 if narrow else 63, count).tolist()
        pre_shifts = rng.integers(0, 20, count).tolist() if narrow else [None]
        x = extreme(f, (40, 8), source)
        exact = np.frompyfunc(rescale, 5, 1)(
            x.centred.astype(object), multipliers.tolist(), shifts, pre_shifts, away
        )
        text = f"pre_shifts {pre_shifts} " * bool(narrow) + f"times {multipliers.tolist()} "
        text += f"shifts {shifts} {'ties_away' * away} : {{types}} to {{type}}"
        f.results[f"y{index}"] = f.emit("rescale", [x], text, result.store(exact), result)
    check(tools, f, TARGETS[seed % len(TARGETS)])


@pytest.mark.parametrize("target", TARGETS)
def test_products_quotients_and_means(tools, target):
    def divide(a, b):
        divisor = np.maximum(abs(b), 1)
        return np.sign(a) * np.where(b < 0, -1, 1) * ((2 * abs(a) + divisor) // (2 * divisor))

    f = Function(np.random.default_rng(0))
    a = extreme(f, (32, 8), Quant("i16", 1.0))
    b = extreme(f, (32, 8), Quant("u8", 1.0, 3))
    wide = extreme(f, (32, 8), Quant("i32", 1.0, narrowed=(1 - 2**31, 2**31 - 1)))
    image = extreme(f, (2, 3, 2, 8), Quant("i16", 1.0))
    mean = np.int16(divide(image.centred.sum((1, 2), keepdims=True), 6))
    binary, unary = ": ({types}) -> {type}", ": {types} -> {type}"
    f.results = {
        "mul": f.emit("mul", [a, b], binary, np.int32(a.centred * b.centred), I32),
        "div": f.emit("div", [wide, b], binary, np.int32(divide(wide.centred, b.centred)), I32),
        "pool": f.emit("global_average_pool", [image], unary, mean, image.quant),
        "mean": f.emit("reduce_mean", [image], "axes [1, 2] " + unary, mean, image.quant),
    }
    rows = extreme(f, (64, 37), wide.quant)
    for index, quant in enumerate([b.quant, a.quant, wide.quant]):
        shared = extreme(f, (64, 1), quant)
        quotients = np.int32(divide(rows.centred, shared.centred))
        f.results[f"by_row{index}"] = f.emit("div", [rows, shared], binary, quotients, I32)
    check(tools, f, target)


@pytest.mark.parametrize("length", [2, 7, 768, 30000])
def test_standardize_is_as_precise_on_quiet_rows_as_on_loud(tools, length):
    f = Function(rng := np.random.default_rng(length))
    rows = [rng.normal(size=length) * size for size in (0, 100, 1000, 8000)]
    rows += [np.arange(length) % 2 * 65535 - 32768, (np.arange(length) == 0) * 65535 - 32768]
    x = f.argument(np.int16(np.clip(rows, -32768, 32767)), Quant("i16", 2.0**-8))
    for epsilon in 0.0, 0.001, 9000.0:
        text = f"axes [1] epsilon {epsilon} : {{types}} -> {{type}}"
        centred = x.real - np.rint(x.centred.mean(1, keepdims=True) * (1 + 1e-12)) / 256
        exact = centred / np.sqrt((centred**2).mean(1, keepdims=True) + epsilon + 1e-30)
        f.results[str(epsilon)] = f.emit("standardize", [x], text, exact, Quant("i32", 2.0**-12))
    runs = [tools.run(str(f), {x.name: x.data}, f"--target={target}") for target in TARGETS]
    for name, value in f.results.items():
        np.testing.assert_allclose(runs[0][name] / 4096, value.data, rtol=0.01, atol=1 / 4096)
    for run in runs:
        assert_equal(run, runs[0])


LAYERS = {
    "dense": ((5, 2000), (6, 2000), {}),
    "padded": ((1, 5, 5, 400), (6, 3, 3, 400), {"pads": [1] * 4}),
    "large": ((1, 18, 18, 256), (32, 3, 3, 256), {}),
    "grouped": ((2, 9, 1200), (4, 3, 600), {"groups": 2, "strides": [2], "dilations": [2]}),
}


@pytest.mark.parametrize("isa", ["ALL", "AVX512_CORE", "AVX2", "SSE41", "cuda"])
def test_sums_beyond_the_precision_of_a_float(tools, isa):
    target, env = ("cuda", {}) if isa == "cuda" else ("onednn", limit_to(isa))
    f = Function(rng := np.random.default_rng(0))
    for name, (shape, filters, geometry) in LAYERS.items():
        if isa == "cuda" and name == "large":
            continue
        # With the last zero point, a huge sum and a huge correction nearly cancel.
        for zero_point, low, high in (0, 40, 64), (3, 100, 128), (251, 100, 128):
            x = f.random(shape, Quant("u8", 1.0, zero_point), low=240)
            signs = np.resize([1, -1], filters[0]).reshape(-1, *[1] * (len(filters) - 1))
            weights = f.constant(rng.integers(low, high, filters) * signs, Quant("i8", 1.0))
            f.results[f"{name}{zero_point}"] = f.layer(x, weights, **geometry)
    for zero_points in (0, 0), (3, -2), (251, 5), (2, 123), (250, 120):
        a = f.random((2, 9, 3000), Quant("u8", 1.0, zero_points[0]), low=240)
        b = f.random((2, 3000, 20), Quant("i8", 1.0, zero_points[1]), low=110)
        product = np.int32(a.centred @ b.centred)
        f.results[str(zero_points)] = f.emit(
            "matmul", [a, b], ": ({types}) -> {type}", product, I32
        )
    flags = "--qopt-insert-requantize", "--qopt-integer-only"
    check(tools, f, target, *flags, env=env)


def run_example(tools, recipe, stored, source, body, result="f32"):
    """`body` has `%x` of type `!x`, and its float form `%real`. It defines `%y` of type `!y`."""
    model = f"""
    !x = tensor<{len(stored)}x{source}>
    !real = tensor<{len(stored)}xf32>
    !y = tensor<{len(stored)}x{result}>
    func.func @main(%x: !x) -> !y attributes {{qnn.recipe = {{{recipe}}}}} {{
      %real = qnn.dequantize %x : !x to !real
      {body}
      return %y : !y
    }}"""
    data = {"input": np.array(stored, np.dtype("int" + source.partition("<i")[2][:2].strip("<:")))}
    return tools.run(tools.opt(model, "--qopt-integer-only"), data)["output"]


def quant(storage, scale):
    return f"!quant.uniform<{storage}:f32, {float(scale):.17e}>"


BYTE, BITS12, BITS20 = "i8<-127:127>", "i16<-2047:2047>", "i32<-524287:524287>"
NARROW, MRT = "product_bits = 32", "product_bits = 32, shift_bits = 0"


@pytest.mark.parametrize(
    ("recipe", "stored", "source", "result", "expected"),
    [
        ("", [1000], ("i32", 0.3), ("i32", 1), [300]),
        ("", [7], ("i32", 1.5), ("i32", 1), [11]),
        ("", [6, -6, -10], ("i32", 0.25), ("i32", 1), [2, -1, -2]),
        ('ties = "away"', [6, -6, -10], ("i32", 0.25), ("i32", 1), [2, -2, -3]),
        (NARROW, [1000, -333, 2000], (BITS12, 1 / 500), (BYTE, 4 / 127), [63, -21, 127]),
        (NARROW, [300000, -123456], (BITS20, 1 / 50000), (BYTE, 4096 / 50000), [73, -30]),
        (NARROW, [300000, -123456], (BITS20, 1 / 50000), (BYTE, 6 / 127), [127, -52]),
        (MRT, [300000, -123456], (BITS20, 1 / 50000), (BYTE, 6 / 127), [127, -52]),
        (NARROW, [2100], ("i16", 1 / 500), (BYTE, 3 / 127), [127]),
    ],
)
def test_worked_rescales(tools, recipe, stored, source, result, expected):
    body = "%y = qnn.requantize %x : !x to !y"
    got = run_example(tools, recipe, stored, quant(*source), body, quant(*result))
    assert got.tolist() == expected


def test_worked_table(tools):
    body = "%y = qnn.sigmoid %real : !y"
    got = run_example(tools, "", [-127, 0, 16, 127], quant(BYTE, 8 / 127), body)
    assert np.rint(got * 32777.992).tolist() == [11, 16389, 24013, 32767]


@pytest.mark.parametrize("recipe", ["", NARROW, "softmax_lambda = 10"])
@pytest.mark.parametrize(
    ("scale", "stored", "expected"),
    [
        (0.1, [30, 20, 10, -100], [10898, 4009, 1475, 0]),
        (4 / 127, [127, 64, 0], [14175, 1949, 260]),
    ],
)
def test_worked_softmax(tools, recipe, scale, stored, expected):
    body = "%y = qnn.softmax %real axis 0 : !y"
    got = run_example(tools, recipe, stored, quant(BYTE, scale), body)
    assert np.rint(got * 16383).tolist() == expected


def test_worked_sum(tools):
    """100 at T = 2 and -50 at T = 4, aligned at 16 bits, are 12900 and -12900."""
    for stored, threshold, expected in (100, 2, 12900), (-50, 4, -12900):
        source, common = quant(BYTE, threshold / 127), quant("i16", 1 / 8191.75)
        body = "%y = qnn.requantize %x : !x to !y"
        assert run_example(tools, NARROW, [stored], source, body, common) == [expected]


def test_worked_product(tools):
    """Nothing is rounded: 100 / 63.5 squared is 10000 on the square of the scale."""
    body = "%y = qnn.mul %real, %real : (!y, !y) -> !y"
    got = run_example(tools, "", [100, -127], quant(BYTE, 2 / 127), body)
    np.testing.assert_allclose(got * 63.5**2, [10000, 16129], rtol=1e-6)


def test_worked_quantizers(tools):
    model = build_model([1, 3], [op("Relu", op("Gemm", X, np.eye(3, dtype="f4")))])
    for keys, real, expected in [
        ("input_bits = 8", [0.5, -1.2, 2], [32, -76, 127]),
        ("symmetric = false", [-1, 0.2, 2], [0, 102, 255]),
    ]:
        config = tools.configure(f"integer_only = true\nraw_inputs = true\n{keys}")
        port = tools.quantize(model, {X: np.float32([real])}, config)[1]["raw_inputs"][X]
        assert (np.rint(np.divide(real, port["scale"])) + port["zero_point"]).tolist() == expected


def test_worked_clip(tools):
    """6 is 190.5 steps at 31.75 steps per unit."""
    body = "%y = qnn.clip %real min 0.0 max 6.0 : !y"
    got = run_example(tools, "", [300], quant(BITS12, 1 / 31.75), body)
    assert np.rint(got * 31.75).tolist() == [190]


def test_worked_precision(tools):
    """Counting bits gives 21 for 27 products of bytes. The proof needs only 20."""
    model, data = build_model([1, 27], [op("Gemm", X, np.ones((27, 1), "f4"))]), {X: noise(1, 27)}
    config = tools.configure("integer_only = true\nsymmetric = true")
    _, report = tools.quantize(model, data, config, "--full-range-weights")
    assert [tensor["bits"] for tensor in report["tensors"]] == [8, 20]
