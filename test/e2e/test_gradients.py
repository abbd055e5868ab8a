"""Each rule of qopt-differentiate gives the finite differences of ONNX Runtime."""

import math

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, compose, helper, numpy_helper
from onnx_terms import X, build_model, noise, op
from operator_cases import END, IMAGE, OPERATORS, batch_norm, cast, floats, pools, resize, size
from support import TARGETS, assert_close, oracle

# Half the distance from any input to a multiple of 1/64, where the cases have their corners.
NUDGE = np.float32(1 / 256)
# The float operands of these must be constant.
CONFIGURED = {"Clip", "Pad", "Resize"}
WIDE = op("Mul", X, 16.0)
POSITIVE = op("Add", op("Abs", X), 1.0)
SMOOTH = "Cos Erf Exp Gelu Mish Neg Sigmoid Sin Softplus Tanh"
CORNERED = "Abs Elu LeakyRelu Relu"
# Operands that no input comes near.
LIMITS = floats(-0.25, 0, 0.125, 0.25, -0.125, 0.375)

CASES = {
    "conv": (
        IMAGE,
        [
            *OPERATORS["conv"][1][:5],
            op("Conv", X, noise(8, 1, 2, 2), group=4, strides=[3, 3]),
            op("Conv", X, noise(4, 1, 1, 1), group=4),
            op("Conv", X, noise(3, 4, 1, 1), strides=[2, 2]),
            op("Conv", X, noise(1, 4, 7, 6), noise(1)),
            op("ConvTranspose", X, noise(4, 3, 3, 2), noise(3), strides=[2, 1]),
        ],
    ),
    "windows_1d": OPERATORS["windows_1d"],
    "windows_3d": OPERATORS["windows_3d"],
    "pools": (
        IMAGE,
        [
            *pools("MaxPool")[:4],
            *pools("AveragePool")[1:4],
            *pools("AveragePool", count_include_pad=1)[1:3],
            op("GlobalAveragePool", X),
            op("GlobalMaxPool", X),
        ],
    ),
    "dense": OPERATORS["gemm"],
    "matmul": OPERATORS["matmul"],
    "norms": (
        (2, 4, 3, 6),
        [
            op("BatchNormalization", X, *noise(3, 4), np.abs(noise(4)) + 1, epsilon=0.1),
            batch_norm(op("Conv", X, noise(2, 4, 1, 1)), 2, epsilon=1.0),
            op("LayerNormalization", X, noise(6)),
            op("LayerNormalization", X, *noise(2, 3, 6), axis=2, epsilon=0.1),
            op("GroupNormalization", X, *noise(2, 4), num_groups=2),
            op("Softmax", X),
            op("Softmax", X, axis=1),
            op("LogSoftmax", X),
        ],
    ),
    "reductions": (
        (2, 3, 4),
        [
            *(op(f"Reduce{name}", X, [0, 2]) for name in ("L2", "Max", "Mean", "Min", "Sum")),
            op("ReduceMean", X, keepdims=0),
            op("TopK", X, [3], outputs=2),
            op("TopK", X, [2], axis=1, largest=0, outputs=2),
            op("CumSum", X, 2),
            op("CumSum", X, 1, exclusive=1, reverse=1),
        ],
    ),
    "elementwise": (
        (5, 6),
        [
            op("Add", X, noise(2, 1, 1)),
            op("Sub", noise(6), X),
            op("Mul", X, noise(5, 1)),
            op("Mul", X, X),
            op("Div", noise(6), POSITIVE),
            op("Max", X, LIMITS),
            op("Min", LIMITS, X),
            op("Where", op("Greater", X, 0.0), X, noise(5, 1)),
            op("Sqrt", POSITIVE),
            op("Log", POSITIVE),
            op("Pow", X, 3),
            op("Pow", POSITIVE, noise(6)),
            op("Pow", 2.0, X),
            op("PRelu", X, noise(6)),
            *(op(name, op("Mul", X, 4.0)) for name in f"{SMOOTH} {CORNERED}".split()),
            op("Gelu", op("Mul", X, 4.0), approximate="tanh"),
            op("Elu", X, alpha=0.3),
            op("LeakyRelu", X, alpha=1.5),
            op("HardSigmoid", X, alpha=4.0, beta=0.25),
            op("HardSwish", WIDE),
            op("Clip", X, -0.125, 0.1875),
            op("Clip", X, None, 0.0),
            *(op("Add", op(name, WIDE), X) for name in ("Floor", "Ceil", "Round", "Sign")),
            op("Mul", cast(cast(WIDE, "INT64"), "FLOAT"), X),
            cast(X, "FLOAT"),
        ],
    ),
    "movement": (
        (2, 4, 5),
        [
            op("Reshape", X, [5, -1]),
            op("Reshape", X, op("Concat", size(2), [-1], axis=0)),
            op("Transpose", X, perm=[2, 0, 1]),
            op("Concat", X, noise(2, 1, 5), X, axis=1),
            op("Concat", op("Slice", X, [0], [0], [1]), X, axis=1),
            op("Pad", X, [0, 1, 2, 1, 0, 3], 1.5),
            op("Pad", X, [0, -1, 2, 0, 1, -3]),
            op("Add", op("Pad", X, [0, -4, 0, 0, 1, 0], 1.5), X),
            *(op("Pad", X, [0, 2, 1, 0, 3, 2], mode=mode) for mode in ("edge", "reflect", "wrap")),
            op("Pad", X, op("Concat", [1], size(0), axis=0), 2.0, [1]),
            op("Slice", X, [1, 1], [3, END], [1, 2], [1, 3]),
            op("Slice", X, [-1, 3], [-END, 0], [1, 2], [-1, -2]),
            op("Slice", X, [2], [1], [2], [-4]),
            op("Slice", X, [1], size(1), [2], [2]),
            op("Gather", X, [[0, -1], [2, 2]], axis=2),
            op("Gather", X, np.int32(1), axis=1),
            op("Expand", op("Unsqueeze", X, [1]), [3, 1, 2, 1, 1]),
            op("Tile", X, [2, 1, 3]),
        ],
    ),
    "resize": (
        (1, 2, 4, 5),
        [
            resize(floats(1, 1, 2, 0.6)),
            resize(sizes=[5, 9], axes=[2, 3], keep_aspect_ratio_policy="not_smaller"),
            resize(sizes=[7, 3], axes=[3, 2], mode="linear", coordinates="align_corners"),
            resize(floats(1, 1, 1.5, 2), mode="cubic"),
        ],
    ),
    "resize_wider_than_its_taps": (
        (1, 1, 2, 31),
        [
            resize(floats(1, 1, 1, factor), mode=mode, antialias=antialias)
            for mode in ("linear", "cubic")
            for factor, antialias in ((0.4, 1), (0.7, 0), (1.3, 0))
        ],
    ),
    "resize_whose_size_rounds_up": (
        (1, 1, 20, 200),
        [
            resize(
                sizes=[5, 15],
                axes=[2, 3],
                mode="linear",
                antialias=1,
                keep_aspect_ratio_policy="not_larger",
            )
        ],
    ),
}


def spread_out(shape):
    """Distinct odd multiples of 1/128, shuffled, so that no nudge changes a maximum."""
    count = math.prod(shape)
    order = np.random.default_rng(shape).permutation(count) - count // 2
    return np.float32((2 * order + 1) / 128).reshape(shape)


def build_case(shape, term, prefix):
    """A model whose weights are inputs too, and the values of its inputs."""
    model = build_model(shape, [term])
    graph, data = model.graph, {X: spread_out(shape)}
    fixed = {name for node in graph.node if node.op_type in CONFIGURED for name in node.input}
    for tensor in list(graph.initializer):
        if tensor.data_type == TensorProto.FLOAT and tensor.dims and tensor.name not in fixed:
            data[tensor.name] = numpy_helper.to_array(tensor).copy()
            graph.input.append(
                helper.make_tensor_value_info(tensor.name, TensorProto.FLOAT, tensor.dims)
            )
            graph.initializer.remove(tensor)
    return compose.add_prefix(model, prefix), {prefix + name: x for name, x in data.items()}


def find_differences(model, data):
    """A seed for the model's output, and the results that its gradients should be."""
    ((name, output),) = oracle(model, data).items()
    seed = noise(*output.shape)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    expected = {name: output}
    for key, x in data.items():
        gradient = expected[f"gradient/{key}"] = np.empty_like(x)
        for index, centre in np.ndenumerate(x.copy()):
            ends = []
            for nudge in NUDGE, -NUDGE:
                x[index] = centre + nudge
                ends.append(np.float64(session.run(None, data)[0]))
            x[index] = centre
            gradient[index] = np.sum((ends[0] - ends[1]) * seed) / (2 * NUDGE)
    return {f"seed/{name}": seed}, expected


def check(tools, shape, terms, targets):
    """All terms are in one model, each on inputs of its own."""
    merged, inputs, expected = None, {}, {}
    for number, term in enumerate(terms):
        model, data = build_case(shape, term, f"case{number}_")
        seeds, results = find_differences(model, data)
        inputs |= data | seeds
        expected |= results
        merged = merged or onnx.ModelProto(opset_import=model.opset_import, ir_version=10)
        merged.graph.MergeFrom(model.graph)
    backward = tools.opt(tools.translate(merged), "--qopt-differentiate")
    for target in targets:
        got = tools.run(backward, inputs, f"--target={target}")
        assert got.keys() == expected.keys()
        for name, want in expected.items():
            margin = 1e-3 * np.abs(want).max()
            assert_close({name: got[name]}, {name: want}, rtol=0, atol=margin)


@pytest.mark.parametrize("name", CASES)
def test_rules(tools, name):
    check(tools, *CASES[name], TARGETS[:1])


def test_a_network_on_the_other_targets(tools):
    features = op("Tanh", op("Conv", X, noise(4, 2, 3, 3) / 4, noise(4), pads=[1] * 4))
    pooled = op("AveragePool", op("Mul", features, features), kernel_shape=[2, 2], strides=[2, 2])
    scores = op("Gemm", op("Flatten", pooled), noise(3, 16), noise(3), transB=1)
    check(tools, (2, 2, 4, 4), [scores], TARGETS[1:])


def test_movement_on_the_other_targets(tools):
    terms = [
        op("Gather", X, [0, -1, 2, 2], axis=2),
        op("Pad", X, [0, 0, 2, 0, 0, 1], mode="reflect"),
        resize(floats(1, 1, 1.5), mode="linear"),
        op("TopK", X, [3], outputs=2),
    ]
    check(tools, (1, 2, 6), terms, TARGETS[1:])


LONG = 100_000


@pytest.mark.parametrize(
    "term",
    [
        op("Pad", X, [0, 0, 3, 0, 0, 5], mode="reflect"),
        op("Gather", X, np.arange(-LONG, LONG, 3) // 2, axis=2),
        resize(floats(1, 1, 2)),
        resize(floats(1, 1, 2), mode="linear"),
        resize(sizes=[4], axes=[2], mode="linear", antialias=1),
        resize(sizes=[400], axes=[2], mode="linear", antialias=1),
    ],
)
def test_a_long_axis_needs_no_matrix_of_its_square(tools, term):
    model, data = build_model((2, 3, LONG), [term]), {X: noise(2, 3, LONG)}
    ((name, output),) = oracle(model, data).items()
    backward = tools.opt(tools.translate(model), "--qopt-differentiate")
    got = tools.run(backward, data | {f"seed/{name}": output})
    # The op is linear, so its gradient is its transpose.
    assert np.vdot(np.float64(got["gradient/x"]), data[X]) == pytest.approx(
        np.sum(np.float64(output) ** 2), rel=1e-5
    )


def test_ties_pass_the_gradient_once(tools):
    terms = [
        op("Max", X, X),
        op("MaxPool", X, kernel_shape=[4]),
        op("ReduceMax", X, [2], name="shared"),
    ]
    backward = tools.opt(tools.translate(build_model((1, 1, 4), terms)), "--qopt-differentiate")
    seeds = {"max0_0": [10] * 4, "maxpool1_0": [100], "shared_0": [1]}
    data = {X: [1, 2, 2, 0]} | {f"seed/{name}": seed for name, seed in seeds.items()}
    got = tools.run(backward, {name: np.float32([[x]]) for name, x in data.items()})
    assert got["gradient/x"].ravel().tolist() == [10, 110.5, 10.5, 10]


def test_onednn_runs_a_convolution_and_its_gradients(tools):
    conv = op("Conv", X, noise(32, 16, 3, 3), pads=[1] * 4, name="conv")
    model, data = build_case((2, 16, 8, 8), conv, "my_")
    backward = tools.opt(tools.translate(model), "--qopt-differentiate")
    steps = tools.profile(backward, data | {"seed/my_conv_0": noise(2, 32, 8, 8)})[0]["steps"]
    # One product for the result, and one for each operand's gradient.
    assert sum(step["implementation"].startswith("oneDNN") for step in steps) == 3, steps
