"""Fake quantizers round, observe and learn as their formulas say, and freeze into integers."""

import math
import re

import numpy as np
import pytest
from onnx_terms import X, build_model, noise, op
from small_networks import encoder, residual_network, sentences
from support import SEEDS, TARGETS, assert_close, assert_equal, oracle

from gpu import assert_assembles, compile_ptx

LEVELS = {
    "8 signed": (-128, 127),
    "8 narrow": (-127, 127),
    "8 unsigned": (0, 255),
    "4 signed": (-8, 7),
    "4 unsigned": (0, 15),
    "3 narrow": (-3, 3),
    "2 signed": (-2, 1),
}
METHODS = ["method=ste", "method=lsq", "method=tqt", "method=tqt power-of-two"]
EXPOSE, FREEZE = "--qopt-expose-variables", "--qopt-freeze-fake-quant"


def type_of(array):
    return "tensor<" + "".join(f"{size}x" for size in np.shape(array)) + "f32>"


def floats(**arrays):
    return {name: np.float32(array) for name, array in arrays.items()}


def build_quantizers(cases):
    """A function with a quantizer for each (grid, x, scale, zero point), and its inputs."""
    data, body, results = {}, [], []
    for name, (grid, *operands) in cases.items():
        own = floats(**{f"{name}_{role}": x for role, x in zip("xsz", operands, strict=True)})
        data |= own
        results.append(type_of(operands[0]))
        body.append(
            f"%{name} = qnn.fake_quant %{', %'.join(own)} bits {grid}"
            f" : ({', '.join(map(type_of, operands))}) -> {results[-1]}"
        )
    arguments = [f'%{name}: {type_of(x)} {{qnn.name = "{name}"}}' for name, x in data.items()]
    ports = [f'{type} {{qnn.name = "{name}"}}' for name, type in zip(cases, results, strict=True)]
    body.append(f"return %{', %'.join(cases)} : {', '.join(results)}")
    head = f"func.func @main({', '.join(arguments)}) -> ({', '.join(ports)})"
    return "\n".join([head + " {", *body, "}"]), data


def differentiate(tools, cases):
    """The quantizers with their gradients, and inputs whose seeds are 1."""
    model, data = build_quantizers(cases)
    data |= {f"seed/{name}": np.ones_like(data[f"{name}_x"]) for name in cases}
    return tools.opt(model, "--qopt-differentiate"), data


LEARNED = [0.3, -1.1, 40]
EDGES = [-8.75, -8.5, -8.25, -8, 7, 7.25, 7.5, 7.75]
# The operands, and then the result and its gradients at x and at the scale.
EXAMPLES = {
    "weights": (
        ("5 narrow ste", [0.11, -0.26, 0.8], 0.8 / 15, 0),
        ([0.106667, -0.266667, 0.8], [1, 1, 1], 0),
    ),
    "ste": (
        ("5 narrow ste", [0.11, -0.26, 0.8], 0.5 / 15, 0),
        ([0.1, -0.266667, 0.5], [1, 1, 1], 0),
    ),
    "clip": (
        ("5 narrow clip", [0.11, -0.26, 0.8], 0.5 / 15, 0),
        ([0.1, -0.266667, 0.5], [1, 1, 0], 0),
    ),
    "tqt": (
        ("8 signed tqt", LEARNED, [0.25] * 3, 0),
        (
            [0.25, -1, 31.75],
            [1, 1, 0],
            np.divide([-0.034657, 0.069315, 22.007423], 0.25 * math.log(2)),
        ),
    ),
    "lsq": (
        ("8 signed lsq", LEARNED, [0.25] * 3, 0),
        ([0.25, -1, 31.75], [1, 1, 0], [-0.2, 0.4, 127]),
    ),
    "summed": (("8 signed lsq", LEARNED, 0.25, 0), ([0.25, -1, 31.75], [1, 1, 0], 127.2)),
    "zero_point": (
        ("4 unsigned lsq", [-9, 0.3, 9], [0.25] * 3, 5),
        ([-1.25, 0.25, 2.5], [0, 1, 0], [-5, -0.2, 10]),
    ),
    # The steps meet at 2^-1.5 = 0.3536.
    "power_of_two": (
        ("8 signed tqt power_of_two", [0.3, 0.3, 40], [0.35, 0.36, 0.2], 0),
        ([0.25, 0.5, 31.75], [1, 1, 0], [-0.2 * 0.25 / 0.35, 0.4 * 0.5 / 0.36, 127 * 0.25 / 0.2]),
    ),
    "lsq_edges": (
        ("4 signed lsq", EDGES, [1] * 8, 0),
        ([-8] * 4 + [7] * 4, [0, 0, 0, 1, 1, 0, 0, 0], [-8, -8, -8, 0, 0, 7, 7, 7]),
    ),
    "tqt_edges": (
        ("4 signed tqt", EDGES, [1] * 8, 0),
        ([-8] * 4 + [7] * 4, [0, 1, 1, 1, 1, 1, 1, 0], [-8, 0.5, 0.25, 0, 0, -0.25, -0.5, 7]),
    ),
}


@pytest.mark.parametrize("target", TARGETS)
def test_worked_examples(tools, target):
    model, data = differentiate(tools, {name: case[0] for name, case in EXAMPLES.items()})
    expected = {}
    for name, (_, (y, dx, ds)) in EXAMPLES.items():
        gradients = {f"gradient/{name}_{r}": d for r, d in zip("xsz", [dx, ds, 0], strict=True)}
        expected |= floats(**{name: y}, **gradients)
    assert_close(tools.run(model, data, f"--target={target}"), expected, rtol=1e-5)


def test_quantizers_and_their_slopes_assemble(tools):
    cases = {name: EXAMPLES[name][0] for name in ("clip", "summed", "power_of_two")}
    assert_assembles(compile_ptx(tools, differentiate(tools, cases)[0], "sm_80"))


@pytest.mark.parametrize("target", TARGETS)
def test_every_range_per_tensor_and_per_channel(tools, target):
    """The first row has ties, which go to the even step before the zero point is added."""
    x = np.float32([np.arange(-20, 20) / 8, *noise(2, 40) * [[1], [40]]])
    cases, expected = {}, {}
    for grid, (lo, hi) in LEVELS.items():
        for s, z in (0.25, lo + 1), ([[0.25], [0.013], [0.3]], [[lo], [hi], [0]]):
            name, s, z = f"y{len(cases)}", np.float32(s), np.float32(z)
            cases[name] = f"{grid} ste", x, s, z
            expected[name] = s * (np.clip(np.rint(x / s) + z, lo, hi) - z)
    assert_equal(tools.run(*build_quantizers(cases), f"--target={target}"), expected)


def one_layer(bits=5, tensor="symmetric = true", layer="correct_bias = true"):
    """A dense layer from `x` to `y`, calibrated on inputs up to 1 whose mean is 1/2."""
    levels = ", ".join(f"array<f32: {x}, {x}, {x}>" for x in (1.0, 0.6, -1.0, 1.0, 0.5))
    return f"""
    !row = tensor<1x3xf32>
    !one = tensor<1x1xf32>
    func.func @main(%x: !row {{
        qnn.name = "x", qnn.range = array<f32: -1.0, 1.0>, qnn.channels = [{levels}],
        qnn.recipe = {{activation_bits = {bits}, {tensor}}}}}) -> (!one {{qnn.name = "y"}}) {{
      %w = qnn.constant dense<[[0.11, -0.26, 0.5]]> : !row
      %b = qnn.constant dense<0.0> : tensor<1xf32>
      %p = qnn.dense %x, %w {{qnn.recipe = {{weight_bits = 5, {layer}}}}} : (!row, !row) -> !one
      %y = qnn.add %p, %b {{qnn.name = "y"}} : (!one, tensor<1xf32>) -> !one
      return %y : !one
    }}"""


def insert(options):
    return f"--qopt-insert-fake-quant={options}"


QUANTIZER = re.compile(
    r"(?P<y>%\w+) = qnn.fake_quant (?P<x>%\w+), (?P<scale>%\w+), (?P<zero>%\w+) (?P<grid>.*)"
    r" : \((?P<y_type>\S+), (?P<scale_type>\S+), (?P<zero_type>\S+)\) .*"
)


def add_ports(text, arguments=(), results=()):
    """Each port is a name, a value and a type."""
    head = re.search(r"func.func @\w+\((.*)\) -> \((.*)\)", text)
    inputs = "".join(f', {x}: {type} {{qnn.name = "{name}"}}' for name, x, type in arguments)
    outputs = "".join(f', {type} {{qnn.name = "{name}"}}' for name, _, type in results)
    text = text.replace(head[0], f"func.func @main({head[1]}{inputs}) -> ({head[2]}{outputs})")
    values, types = ("".join(f", {port[i]}" for port in results) for i in (1, 2))
    return re.sub(r"return (.*) : (.*)", rf"return \1{values} : \2{types}", text)


def show(quantizers):
    """The results `y0`, `scale0`, `zero0`, `y1` and so on."""
    return [
        (f"{role}{i}", quantizer[role], quantizer[f"{role}_type"])
        for i, quantizer in enumerate(quantizers)
        for role in ("y", "scale", "zero")
    ]


def simulate(tools, model, options, *passes):
    """A simulation that shows all its quantizers, after the passes."""
    text = tools.opt(model, insert(options))
    return tools.opt(add_ports(text, results=show(QUANTIZER.finditer(text))), *passes)


LAYER = {"y/weights": [[0.11, -0.26, 0.5]], "y/bias": [0]}
OBSERVED = {**LAYER, "y/weights/threshold": [[9]]}


def step(tools, model, *calls, target="onednn"):
    """Each call's results, in one run."""
    data = floats(**{name: [call[name] for call in calls] for name in calls[0]})
    got = tools.run(model, data, f"--target={target}")
    return {name: x.reshape(len(calls), -1).squeeze() for name, x in got.items()}


def assert_has(got, **expected):
    for name, want in expected.items():
        np.testing.assert_allclose(got[name], want, rtol=1e-5, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("target", TARGETS)
def test_a_moving_average_starts_from_its_first_batch(tools, target):
    model = simulate(tools, one_layer(), "method=ste", EXPOSE)
    calls = [{X: [[0.11, -0.26, -0.8]], "x/threshold": t, **OBSERVED} for t in (0, 0.5)]
    got = step(tools, model, *calls, target=target)
    assert_has(got, **{"next/x/threshold": [0.8, 0.503]}, scale0=np.divide([0.8, 0.503], 15.5))
    assert_has({"y0": got["y0"][1]}, y0=np.multiply([3, -8, -16], 0.503 / 15.5))
    # The weights' threshold has no memory.
    assert_has(got, **{"next/y/weights/threshold": [0.5] * 2}, y1=[[0.1, -0.266667, 0.5]] * 2)


def test_an_observer_leaves_room_for_the_bias_of_a_dead_channel(tools):
    dead = one_layer(8).replace("0.11, -0.26, 0.5", "0.0, 0.0, 0.0")
    model = simulate(tools, dead.replace("dense<0.0>", "dense<1.0e4>"), "method=ste", EXPOSE)
    state = {**OBSERVED, "y/weights": np.zeros((1, 3)), "y/bias": [1e4], "x/threshold": 1}
    got = step(tools, model, {X: [[0.5, 0.5, 0.5]], **state})
    np.testing.assert_allclose(got["y"], 1e4, rtol=1e-5)


def test_symmetric_extremes(tools):
    model = simulate(tools, one_layer(8), "method=ste decay=1", EXPOSE)
    seen = [([-1, 3, 0], 2), ([-1, 1, 0], 3), ([0, 0, 0], 0)]
    got = step(tools, model, *({X: [x], "x/threshold": t, **OBSERVED} for x, t in seen))
    assert_has(got, **{"next/x/threshold": [3, 3, 0]}, scale0=[0.0235294, 0.0235294, 1e-5])
    assert np.isfinite(got["y"]).all()


def test_an_asymmetric_range_averages_each_end_and_holds_zero(tools):
    model = simulate(tools, one_layer(8, "symmetric = false"), "method=ste decay=0.9", EXPOSE)
    seen = [([-1, 3, 0], 0, 0), ([-2, 5, 0], 1, 3), ([1, 2, 3], 0, 0), ([-1, -2, -3], 0, 0)]
    calls = [{X: [x], "x/below": below, "x/above": above, **OBSERVED} for x, below, above in seen]
    got = step(tools, model, *calls)
    assert_has(got, **{"next/x/below": [1, 1.1, 0, 3], "next/x/above": [3, 3.2, 3, 0]})
    assert_has(got, scale0=[0.0156863, 4.3 / 255, 3 / 255, 3 / 255], zero0=[64, 65, 0, 255])


@pytest.mark.parametrize("target", TARGETS)
def test_a_delay_neither_rounds_nor_observes(tools, target):
    model = simulate(tools, one_layer(), "method=ste", f"{EXPOSE}=delay=2")
    x = [0.11, -0.26, 0.8]
    calls = [{X: [x], "x/threshold": 0, "steps": n, **OBSERVED} for n in range(3)]
    got = step(tools, model, *calls, target=target)
    assert_has(got, **{"next/steps": [1, 2, 3], "next/x/threshold": [0, 0, 0.8]})
    assert_has(got, **{"next/y/weights/threshold": [9, 9, 0.5]})
    assert_has({"y": got["y"][:2]}, y=[np.dot(x, LAYER["y/weights"][0])] * 2)
    assert_has({"y1": got["y1"][2]}, y1=[0.1, -0.266667, 0.5])


def test_inference_rounds_by_the_stored_threshold(tools):
    got = tools.run(simulate(tools, one_layer(), "method=ste"), floats(x=[[0.3, 50, -50]]))
    assert_has(got, y0=np.multiply([[4, 15, -16]], got["scale0"]), scale0=1 / 15)


@pytest.mark.parametrize("method", ["ste", "lsq", "tqt"])
def test_frozen_activations_have_no_variables(tools, method):
    text = tools.opt(one_layer(), insert(f"method={method} freeze-activations"))
    scale = {"ste": "threshold", "lsq": "step", "tqt": "log2_step"}[method]
    assert set(re.findall(r'qnn.variable "(.*?)"', text)) == {*LAYER, f"y/weights/{scale}"}
    assert len(QUANTIZER.findall(text)) == 3


@pytest.mark.parametrize(("clips", "passed"), [("true", [1, 0, 0]), ("false", [1, 1, 1])])
def test_gradient_modes(tools, clips, passed):
    options = f"method=ste freeze-activations clip-gradients={clips}"
    model = simulate(tools, one_layer(), options, EXPOSE, "--qopt-differentiate=of=y")
    got = step(tools, model, {X: [[0.4, 2, -2]], "seed/y": [[1]], **OBSERVED})
    assert_has(got, **{"gradient/x": got["y1"] * passed, "gradient/y/weights": got["y0"]})
    assert_has(got, **{"gradient/y/bias": 1, "gradient/y/weights/threshold": 0})


@pytest.mark.parametrize(
    ("method", "variable", "value", "gradients"),
    [
        ("lsq", "step", 0.25 - 1e-5, [-0.2, 0.4, 127]),
        ("lsq", "step", 1e-5 - 0.25, [0.2, -0.4, -127]),
        ("tqt", "log2_step", -2, [-0.034657, 0.069315, 22.007423]),
        ("tqt power-of-two", "log2_step", -2.3, [-0.034657, 0.069315, 22.007423]),
    ],
)
def test_learned_scales(tools, method, variable, value, gradients):
    model = simulate(tools, one_layer(8), f"method={method}", EXPOSE, "--qopt-differentiate=of=y0")
    state = {X: [LEARNED], f"x/{variable}": value, f"y/weights/{variable}": [[1]], **LAYER}
    got = step(tools, model, *({**state, "seed/y0": [seed]} for seed in np.eye(3)))
    assert_has(got, y0=[[0.25, -1, 31.75]] * 3, **{"gradient/x": np.diag([1, 1, 0])})
    np.testing.assert_allclose(got[f"gradient/x/{variable}"], gradients, atol=1e-5)


@pytest.mark.parametrize(("corrects", "shift"), [("true", 0.005556), ("false", 0)])
def test_the_bias_takes_up_the_mean_error_of_the_weights(tools, corrects, shift):
    """The weights stay on their grid. Each of the three meets inputs whose mean is 1/2."""
    model = simulate(tools, one_layer(8, layer=f"correct_bias = {corrects}"), "method=ste")
    got = tools.run(model, floats(x=[[0, 0, 0]]))
    assert_has(got, y1=[[0.1, -0.266667, 0.5]])
    assert abs(got["y"] - 3 * shift / 2) <= got["scale0"] * got["scale1"] / 2


def build_network():
    """Two blocks of conv + batch norm + relu and add + relu, then pools, a concat and a clip."""
    rng = np.random.default_rng(0)

    def normal(*shape):
        return np.float32(rng.normal(size=shape))

    def conv(x, inputs, size):
        weights = normal(8, inputs, size, size) / np.float32(size * inputs**0.5)
        y = op("Conv", x, weights, normal(8) / 4, pads=[size // 2] * 4)
        scale, variance = 1 + np.abs(normal(2, 8)) / 2
        return op("BatchNormalization", y, scale, normal(8) / 4, normal(8) / 4, variance)

    def block(x, inputs):
        shared = op("Relu", conv(x, inputs, 3))
        return op("Relu", op("Add", conv(shared, 8, 1), conv(shared, 8, 1)))

    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    features = op("MaxPool", block(block(X, 3), 8), **window)
    parts = op("Clip", conv(features, 8, 1), 0.0, 1.7), op("Relu", conv(features, 8, 3))
    pooled = op("AveragePool", op("Concat", *parts, axis=1), **window)
    logits = op("Gemm", op("Flatten", pooled), normal(64, 10) / 8, normal(10), name="logits")
    return build_model((5, 3, 8, 8), [logits])


IMAGES = {X: noise(5, 3, 8, 8)}


def simulate_network(tools, model, data, bits, options):
    """The simulation, and what qopt-quantize makes of the same table."""
    table = tools.path(".json")
    config = tools.configure(f"weight_bits = {bits}\nactivation_bits = {bits}\nequalize = false")
    quantized, _ = tools.quantize(model, data, config, "--table", table)
    prepare = "--qopt-prepare=" + config.removeprefix("--")
    return tools.opt(tools.translate(model), prepare, insert(f"{options} table={table}")), quantized


def find_activations(text):
    weights = re.findall(r"(%\w+) = qnn.(?:variable|constant)", text)
    return [quantizer for quantizer in QUANTIZER.finditer(text) if quantizer["x"] not in weights]


def cut_at_activations(text):
    """Each quantizer's readers get the input `y0`, `y1`... so no op sees another's error."""
    quantizers = find_activations(text)
    arguments, results = [], []
    for i, q in enumerate(quantizers):
        own = q[0].replace(q["y"], f"%own{i}", 1)
        fed = q[0].replace(f"{q['x']},", f"%fed{i},", 1).replace("qnn.name", "former")
        text = text.replace(q[0], f"{own}\n{fed}")
        arguments.append((f"y{i}", f"%fed{i}", q["y_type"]))
        results.append((f"own{i}", f"%own{i}", q["y_type"]))
    return add_ports(text, arguments, results)


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("options", METHODS)
def test_each_frozen_op_is_within_a_step_of_its_simulation(tools, options, bits):
    text, _ = simulate_network(tools, build_network(), IMAGES, bits, options)
    quantizers = find_activations(text)
    simulated = tools.run(add_ports(text, results=show(quantizers)), IMAGES)
    frozen = tools.opt(cut_at_activations(text), FREEZE)
    layers = re.findall(r"qnn.(?:conv|dense|add|concat|\w+_pool) .*(tensor<.*)", frozen)
    assert len(layers) > 9 and not [layer for layer in layers if layer.endswith("xf32>")]
    assert "fake_quant" not in frozen and "qnn.variable" not in frozen

    inputs = IMAGES | {f"y{i}": simulated[f"y{i}"] for i in range(len(quantizers))}
    got = tools.run(frozen, inputs, f"--target={TARGETS[METHODS.index(options) % 3]}")
    scales = [simulated[f"scale{i}"] for i in range(len(quantizers))]
    errors = [np.abs(got[f"own{i}"] - simulated[f"y{i}"]) / s for i, s in enumerate(scales)]
    assert max(steps.max() for steps in errors) < 1.001
    if "power-of-two" in options:
        np.testing.assert_allclose(np.log2(scales), np.round(np.log2(scales)), atol=1e-5)
    assert max(steps.mean() for steps in errors) < 0.02
    np.testing.assert_allclose(got["logits_0"], simulated["logits_0"], atol=1e-3)


NETWORKS = {
    "blocks": (build_network, IMAGES),
    "residual": (residual_network, IMAGES),
    "encoder": (encoder, sentences(4, 8)),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_a_simulation_starts_as_the_quantized_model(tools, name):
    """Also when it is frozen or exported. All of it can be differentiated."""
    build, data = NETWORKS[name]
    text, quantized = simulate_network(tools, build(), data, 4, "method=lsq")
    keys = re.findall(r'qnn.variable "(.*?)"', text)
    assert len(keys) == len(set(keys))
    exported, expected = tools.path(".onnx"), tools.run(quantized, data)
    tools.call("qopt-translate", "--export-onnx", tools.save(text), "-o", exported)
    assert_close(tools.run(text, data), expected)
    assert_close(tools.run(tools.opt(text, FREEZE), data), expected)
    assert_close(oracle(exported, data), expected)
    shapes = ",".join("x".join(map(str, x.shape)) for x in data.values())
    passes = f"--qopt-specialize-shapes=shapes={shapes}", EXPOSE, "--qopt-differentiate"
    assert set(re.findall(r'"gradient/(.*?)"', tools.opt(text, *passes))) >= set(keys)


def build_unit(rng, body):
    """`body` makes `%y` from the rounded %a, %b, %c and %w, or the float %f, %k and %v."""
    bits = rng.integers(2, 9)

    def quantize(name, source, scale, levels=None):
        levels = levels or rng.choice(["signed", "unsigned", "narrow"])
        zero = {"signed": rng.integers(-1, 2), "unsigned": rng.integers(1, 2**bits), "narrow": 0}
        scale = np.float32(scale * 2 ** (2 - bits + rng.uniform(-1, 1, np.shape(scale))))
        return scale, [
            f"%{name}_s = qnn.constant dense<{np.float64(scale).tolist()}> : {type_of(scale)}",
            f"%{name}_z = qnn.constant dense<{zero[levels]}.0> : tensor<f32>",
            f"%{name} = qnn.fake_quant %{source}, %{name}_s, %{name}_z bits {bits} {levels} lsq"
            f" : (!t, {type_of(scale)}, tensor<f32>) -> !t",
        ]

    weights = rng.normal(size=(8, 8)).round(3) / 2
    lines = [
        f'%k = qnn.variable "k" dense<{weights.tolist()}> : !t',
        f'%v = qnn.variable "v" dense<{weights[0].tolist()}> : !v',
    ]
    lines += quantize("a", "x", 1.0)[1] + quantize("b", "f", 2.0)[1]
    lines += quantize("w", "k", np.full((8, 1), 0.25), "narrow")[1]
    lines += quantize("c", "f", np.ones(8))[1]
    step, last = quantize("out", "y", 2.0)
    return [*lines, *body.split(";"), *last], step


PAIR = ": (!t, !t) -> !t"
UNITS = [
    "%y = qnn.dense %a, %w, %v : (!t, !t, !v) -> !t",
    f"%y = qnn.dense %c, %w {PAIR}",
    f"%y = qnn.matmul %a, %b {PAIR}",
    f"%y = qnn.matmul %a, %w {PAIR}",
    f"%p = qnn.matmul %a, %c {PAIR}; %y = qnn.add %v, %p : (!v, !t) -> !t",
    f"%p = qnn.matmul %a, %b {PAIR}; %y = qnn.add %p, %v : (!t, !v) -> !t",
    f"%p = qnn.dense %a, %w {PAIR}; %y = qnn.sub %p, %v : (!t, !v) -> !t",
    f"%p = qnn.dense %a, %w {PAIR}; %y = qnn.add %p, %k {PAIR}",
    f"%p = qnn.dense %a, %w {PAIR}; %q = qnn.dense %b, %w {PAIR}; %y = qnn.sub %p, %q {PAIR}",
    f"%p = qnn.add %a, %b {PAIR}; %q = qnn.sub %p, %w {PAIR}; %y = qnn.relu %q : !t",
    f"%p = qnn.add %a, %c {PAIR}; %y = qnn.clip %p min -0.7 max 0.9 : !t",
    f"%p = qnn.add %a, %f {PAIR}; %y = qnn.relu %p : !t",
    f"%p = qnn.add %a, %b {PAIR}; %y = qnn.add %p, %p {PAIR}",
    f"%y = qnn.add %a, %w {PAIR}",
    f"%y = qnn.mul %a, %b {PAIR}",
    "%y = qnn.clip %a min 0.3 max 50.0 : !t",
    "%y = qnn.relu %c : !t",
    "%p = qnn.concat %a, %f axis 0 : (!t, !t) -> tensor<16x8xf32>;"
    "%y = qnn.slice %p axes [0] starts [4] ends [12] : tensor<16x8xf32> -> !t",
    "%p = qnn.slice %a axes [1] starts [0] ends [7] : !t -> tensor<8x7xf32>;"
    "%y = qnn.pad %p low [0, 1] high [0, 0] fill 0.77 : tensor<8x7xf32> -> !t",
]


@pytest.mark.parametrize("seed", SEEDS)
def test_any_op_between_any_grids_freezes_within_a_step(tools, seed):
    rng = np.random.default_rng(seed)
    lines, steps = [], {}
    for i, body in enumerate(UNITS):
        own, steps[f"out_{i}"] = build_unit(rng, body)
        lines += [re.sub(r"%(?![xf]\b)\w+", rf"\g<0>_{i}", line) for line in own]
    results = ", ".join(f'!t {{qnn.name = "{name}"}}' for name in steps)
    model = "\n".join(
        [
            "!t = tensor<8x8xf32>\n!v = tensor<8xf32>",
            'func.func @main(%x: !t {qnn.name = "x"}, %f: !t {qnn.name = "f"})',
            f"-> ({results}) {{",
            *lines,
            f"return %{', %'.join(steps)} : {', '.join(['!t'] * len(steps))}\n}}",
        ]
    )
    data = floats(x=rng.normal(size=(64, 8)), f=rng.normal(size=(64, 8)))
    simulated = tools.run(model, data)
    got = tools.run(tools.opt(model, FREEZE), data, f"--target={TARGETS[seed % 3]}")
    for (name, size), body in zip(steps.items(), UNITS, strict=True):
        assert np.abs(got[name] - simulated[name]).max() < 1.001 * size, body
