"""Small uses of the operators beyond those of plain networks. Each has its shape and opset."""

import numpy as np
from onnx import TensorProto
from onnx_terms import X, noise, op, results, subgraph
from operator_cases import END, IMAGE, SEQUENCE, cast, floats, size, top_k

UNIT = op("Tanh", X)
WHOLE = cast(op("Mul", X, 40.0), "INT32")
BYTES = cast(op("Mul", op("Abs", X), 40.0), "UINT8")
TRUE = np.array(True)
# A small number that only a run can know.
COUNT = op("ReduceSum", cast(op("Greater", X, 1.7), "INT64"), keepdims=0)


def integers(low, high, *shape):
    return np.random.default_rng([*shape]).integers(low, high, shape)


def fused(op_type, *inputs, **attributes):
    return op(op_type, *inputs, domain="com.microsoft", **attributes)


def branch(condition, then, otherwise):
    return op(
        "If",
        condition,
        then_branch=subgraph(then),
        else_branch=subgraph(otherwise),
        outputs=len(then),
    )


def loop(count, enters, initial, goes_on, outputs):
    """Its body reads `i`, and each carried tensor by its key in `initial`."""
    types = {"i": np.int64, "going": bool} | dict.fromkeys(initial, np.float32)
    body = subgraph([goes_on or op("Identity", "going"), *outputs], **types)
    for scalar in body.input[:2]:
        scalar.type.tensor_type.shape.SetInParent()
    return op("Loop", count, enters, *initial.values(), body=body, outputs=len(outputs))


def recurrent(kind, x, width, hidden, *inputs, directions=1, **attributes):
    """`inputs` start with the lengths."""
    rows = {"LSTM": 4, "GRU": 3, "RNN": 1}[kind] * hidden
    weights = noise(directions, rows, width) / np.float32(width**0.5)
    own = np.flip(noise(directions, rows, hidden)) / np.float32(hidden**0.5)
    if directions == 2:
        attributes["direction"] = "bidirectional"
    bias = noise(directions, 2 * rows) / 4
    outputs = 3 if kind == "LSTM" else 2
    return op(
        kind, x, weights, own, bias, *inputs, hidden_size=hidden, outputs=outputs, **attributes
    )


def detect(boxes, scores, *inputs, **attributes):
    return op("NonMaxSuppression", boxes, scores, *inputs, **attributes)


FUNCTIONS = [
    *(
        op(name, X)
        for name in ["Asinh", "Atan", "Celu", "Cosh", "Selu", "Sinh", "Softsign", "ThresholdedRelu"]
    ),
    *(op(name, op("Mul", UNIT, 0.99)) for name in ["Acos", "Asin", "Atanh", "Tan"]),
    op("Acosh", op("Add", op("Abs", X), 1.0)),
    op("Shrink", X, bias=0.25, lambd=0.5),
    op("Selu", X, alpha=2.0, gamma=3.0),
    op("Mean", X, UNIT, noise(6)),
    op("Mod", X, 0.75, fmod=1),
    *(op("IsInf", op("Div", X, op("Floor", X)), detect_negative=flag) for flag in (0, 1)),
    *(op(f"Bitwise{name}", WHOLE, np.int32(-23)) for name in ("And", "Or", "Xor")),
    op("BitwiseNot", BYTES),
    *(op("BitShift", BYTES, np.arange(6, dtype="u1"), direction=d) for d in ("LEFT", "RIGHT")),
]

TOTALS = [
    *(op(f"Reduce{name}", X, [1, -1]) for name in ("L1", "LogSumExp", "Prod", "SumSquare")),
    op("ReduceLogSum", op("Abs", X), [2], keepdims=0),
    op("ReduceLogSumExp", op("Mul", X, 200.0), [3]),
    op("Reshape", X, op("ReduceProd", op("Shape", X))),
    op("ArgMin", X, axis=2),
    op("ArgMin", op("Floor", X), axis=-1, select_last_index=1, keepdims=0),
    op("Hardmax", X, axis=1),
    op("MeanVarianceNormalization", X),
    *(op("LpNormalization", X, p=p, axis=1) for p in (1, 2)),
    op("LpPool", X, kernel_shape=[3, 2], pads=[1, 0, 1, 1], p=3),
    op("LpPool", X, kernel_shape=[2, 3], strides=[2, 2], ceil_mode=1),
    op("GlobalLpPool", X),
    *results(op("MaxPool", X, kernel_shape=[3, 2], strides=[2, 1], pads=[1] * 4, outputs=2)),
    op("MaxPool", X, kernel_shape=[2, 2], storage_order=1, dilations=[2, 1], outputs=2)[1],
]

SAMPLES = [
    *(
        op("GridSample", X, noise(2, 3, 5, 2), mode=mode, padding_mode=border, align_corners=align)
        for mode in ("nearest", "linear")
        for border in ("zeros", "border", "reflection")
        for align in (0, 1)
    ),
    op("GridSample", X, noise(2, 3, 5, 2), mode="cubic"),
    op("GridSample", noise(2, 3, 5, 5), op("Slice", X, [0], [2], [3])),
]

PICKS = [
    op("OneHot", cast(op("Mul", UNIT, 3.0), "INT64"), 4, floats(-1, 2), axis=1),
    op("ReverseSequence", X, [3, 5], batch_axis=0, time_axis=1),
    op("EyeLike", op("Flatten", X), k=1),
    op("Squeeze", op("ReduceMax", X, [1])),
]

PRODUCTS = [
    op("Einsum", X, noise(6, 3), equation="btc,cd->btd"),
    op("Einsum", X, UNIT, equation="bic, bjc -> bij"),
    op("Einsum", X, noise(6, 4), noise(4, 3), equation="...c,cd,de"),
    op("Einsum", op("Slice", X, [0], [5], [2]), equation="bii->ib"),
    op("Einsum", X, equation="abc->b"),
    op("Einsum", X, noise(3), equation="btc,d->dcb"),
    op("Einsum", WHOLE, WHOLE, equation="btc,btc->"),
]

SIGNAL = op("Reshape", X, [0, 30, 1])
SPECTRA = [
    op("DFT", SIGNAL, onesided=1),
    op("DFT", op("Reshape", X, [0, 5, 3, 2]), 8, 1, inverse=1),
    op("STFT", SIGNAL, 4, op("HannWindow", 8)),
    op("STFT", SIGNAL, 3, op("HammingWindow", 6, periodic=0), 6, onesided=0),
    op("Mul", X, op("BlackmanWindow", 6)),
]

LAYERS = [
    fused("FusedConv", X, noise(4, 4, 3, 3), noise(4), pads=[1] * 4, activation="Relu"),
    fused("FusedConv", X, noise(3, 4, 1, 1), activation="Clip", activation_params=[0.0, 0.5]),
    fused(
        "FusedConv", X, noise(3, 4, 1, 1), activation="HardSigmoid", activation_params=[0.1, 0.4]
    ),
    fused(
        "FusedGemm",
        op("Flatten", X),
        noise(3, 168),
        noise(3),
        transB=1,
        activation="LeakyRelu",
        activation_alpha=0.3,
    ),
    fused("FusedMatMul", X, UNIT, transB=1, alpha=0.5),
    fused("FusedMatMul", X, noise(2, 4, 7, 3), transBatchA=1, transBatchB=1, transA=1),
    fused("Gelu", X),
    fused("BiasGelu", X, noise(6)),
    fused("FastGelu", X, noise(6)),
    fused("QuickGelu", X),
]

TOKENS = cast(op("Mul", op("ReduceMax", op("Abs", UNIT), [2], keepdims=0), 9.0), "INT32")
PADDING = np.array([[1, 1, 1, 1, 1], [1, 1, 1, 0, 0]], np.int32)
STORED = integers(-60, 60, 6, 18).astype(np.int8)
ROUNDED = op("DynamicQuantizeLinear", X, outputs=3)
EMBEDDED = fused(
    "EmbedLayerNormalization", TOKENS, PADDING, noise(10, 6), noise(8, 6), noise(2, 6),
    *noise(2, 6), PADDING, epsilon=1e-5, outputs=3,
)  # fmt: skip
SKIPPED = fused("SkipLayerNormalization", X, UNIT, *noise(3, 6), epsilon=1e-5, outputs=4)
# Words, positions, segments, the norm's scale and its bias.
TABLES = [integers(0, 256, *shape, 6).astype(np.uint8) for shape in ([10], [8], [2], [], [])]
PACKED = X, noise(6, 18) / 2, noise(18)
TRANSFORMERS = [
    *results(EMBEDDED),
    *results(
        fused(
            "QEmbedLayerNormalization",
            TOKENS,
            PADDING,
            *TABLES,
            PADDING,
            0.01,
            0.02,
            0.03,
            0.004,
            0.005,
            *np.array([120, 130, 140, 9, 99], np.uint8),
            epsilon=1e-5,
            outputs=2,
        )
    ),
    SKIPPED[0],
    SKIPPED[3],
    fused("SkipSimplifiedLayerNormalization", X, UNIT, *noise(2, 6), epsilon=1e-5),
    op("SimplifiedLayerNormalization", X, noise(6), epsilon=1e-5),
    fused("Attention", *PACKED, EMBEDDED[1], num_heads=2),
    fused("Attention", *PACKED, PADDING, None, noise(1, 3, 5, 5), num_heads=3, scale=0.3),
    *results(
        fused(
            "Attention",
            *PACKED,
            None,
            noise(2, 2, 2, 3, 3),
            num_heads=2,
            unidirectional=1,
            outputs=2,
        )
    ),
    fused("MultiHeadAttention", X, noise(2, 5, 6), UNIT, noise(18), PADDING, num_heads=2),
    fused("MultiHeadAttention", X, UNIT, X, num_heads=3, unidirectional=1),
    fused("DynamicQuantizeMatMul", X, STORED, np.abs(noise(18)) / 50, None, noise(18)),
    fused("MatMulIntegerToFloat", ROUNDED, STORED, ROUNDED[1], 0.02, ROUNDED[2], np.int8(0)),
    fused(
        "QAttention", ROUNDED, STORED, noise(18), ROUNDED[1], 0.01, PADDING, ROUNDED[2], num_heads=2
    ),
]

NEWEST = [
    op("Attention", X, UNIT, X, is_causal=1),
    op("Attention", X, noise(2, 2, 9, 6), noise(2, 2, 9, 3), noise(7, 9) > -1),
    op("RotaryEmbedding", X, noise(9, 3), np.flip(noise(9, 3)), integers(0, 9, 2, 7)),
    op("CumProd", UNIT, 2, exclusive=1, reverse=1),
]

# On every target.
FURTHER = {
    "functions": (IMAGE, FUNCTIONS, 21),
    "totals": (IMAGE, TOTALS, 21),
    "samples": (IMAGE, SAMPLES, 21),
    "picks": (SEQUENCE, PICKS, 21),
    "products": (SEQUENCE, PRODUCTS, 21),
    "spectra": (SEQUENCE, SPECTRA, 21),
    "fused_layers": (IMAGE, LAYERS, 21),
    "transformers": (SEQUENCE, TRANSFORMERS, 21),
    "old_norm": (SEQUENCE, [op("LayerNormalization", X, *noise(2, 6)), op("Hardmax", X)], 11),
    "newest": (IMAGE, NEWEST, 26),
}

PLACES = np.array([[1, -1], [0, 2], [1, 3]])
REGIONS = floats(0, 0, 5, 6, 1.3, 0.2, 4.4, 3.1, -3, 2, 9, 12, 2, 2, 2, 2).reshape(4, 4)
SCATTERS = [
    op("ScatterND", X, PLACES[:2], noise(2, 7, 6)),
    *(
        op("ScatterND", X, PLACES, noise(3, 7, 6), reduction=r)
        for r in ("add", "mul", "max", "min")
    ),
    op("ScatterElements", X, op("ArgMax", X, axis=2), op("ReduceMin", X, [2]), axis=2),
    op(
        "ScatterElements",
        X,
        integers(-4, 4, 2, 5, 3, 2),
        noise(2, 5, 3, 2),
        axis=1,
        reduction="add",
    ),
    *(
        op("RoiAlign", X, REGIONS, [0, 1, 1, 0], output_height=2, output_width=3, **attributes)
        for attributes in [
            {},
            {"sampling_ratio": 2, "spatial_scale": 0.7},
            {
                "mode": "max",
                "sampling_ratio": 1,
                "coordinate_transformation_mode": "output_half_pixel",
            },
        ]
    ),
]

LENGTHS = np.array([2, 0, 1, 2, 1], np.int32)
STATE = noise(2, 5, 11)
RECURRENT = [
    result
    for layer in [
        recurrent("LSTM", X, 6, 16),
        recurrent("LSTM", X, 6, 11, LENGTHS, STATE, -STATE, noise(2, 33), directions=2, clip=2.0),
        recurrent("LSTM", X, 6, 3, direction="reverse", input_forget=1),
        recurrent(
            "LSTM",
            X,
            6,
            9,
            activations=["HardSigmoid", "Softsign", "LeakyRelu"],
            activation_alpha=[0.3, 0.1],
            activation_beta=[0.4],
        ),
        recurrent("GRU", X, 6, 11, LENGTHS, STATE, directions=2),
        recurrent("GRU", X, 6, 40, linear_before_reset=1),
        recurrent("RNN", X, 6, 11, LENGTHS + (LENGTHS == 0), STATE, directions=2),
        recurrent("RNN", X, 6, 7, activations=["Relu"]),
    ]
    for result in results(layer)
]

IS_HIGH = op("Greater", X, 0.5)
HIGH = op("GatherND", X, op("Transpose", op("NonZero", IS_HIGH)))
BOXES = op("Slice", op("Abs", X), [0], [4], [2])
SCORES = op("Transpose", op("Sigmoid", X), perm=[0, 2, 1])
FOUND = [
    op("NonZero", op("Relu", X)),
    op("NonZero", op("Greater", X, 99.0)),
    op("Exp", HIGH),
    op("Compress", X, op("Greater", op("ReduceSum", X, [0, 2], keepdims=0), 0.0), axis=1),
    op("Compress", X, [True, False, True]),
    op("Range", 1, op("Mul", COUNT, 3), 2),
    op("Range", op("ReduceMax", X, keepdims=0), -1.0, -0.7),
    op(
        "Expand",
        op("ReduceMax", X),
        op("Concat", op("Unsqueeze", COUNT, [0]), size(0), [2], axis=0),
    ),
    op("Slice", X, op("Neg", op("Unsqueeze", COUNT, [0])), [END], [2]),
    op("Slice", HIGH, [0], [9]),
    *top_k(HIGH, op("Min", op("Shape", HIGH), [7])),
    op("ConstantOfShape", op("ReduceMax", op("Shape", X))),
    detect(BOXES, SCORES, [3], floats(0.2), floats(0.4)),
    detect(BOXES, SCORES, [END], floats(0.1), center_point_box=1),
]

TOTAL = op("ReduceSum", X, keepdims=0)
INNER = branch(op("Less", op("ReduceMin", X, keepdims=0), 0.0), [op("Neg", X)], [op("Abs", X)])
STEP = op("Tanh", op("Add", "state", "row"))
CONTROL = [
    *results(
        branch(op("Greater", TOTAL, 0.0), [INNER, UNIT], [op("Relu", X), op("Slice", X, [0], [1])])
    ),
    *results(
        branch(op("Less", TOTAL, 0.0), [INNER, UNIT], [op("Relu", X), op("Slice", X, [0], [1])])
    ),
    # The branch that is not taken must not fail.
    branch(op("Less", COUNT, 0), [op("Gather", X, op("Add", COUNT, 99))], [op("Gather", X, 0)]),
    branch(op("Equal", size(1), [5]), [op("Exp", X)], [op("Cos", X)]),
    *results(
        loop(
            COUNT,
            TRUE,
            {"a": X, "b": UNIT},
            None,
            [op("Identity", "b"), op("Add", "a", "b"), op("Cos", "a")],
        )
    ),
    *results(
        loop(
            None,
            TRUE,
            {"a": op("Abs", X)},
            op("Less", op("ReduceMax", "a", keepdims=0), 50.0),
            [op("Mul", "a", 2.0), cast("i", "FLOAT")],
        )
    ),
    loop(3, None, {"a": X}, None, [op("Concat", "a", X, axis=1)]),
    loop(0, TRUE, {"a": X}, None, [op("Neg", "a")]),
    *results(
        op(
            "Scan",
            op("ReduceMax", X, [1], keepdims=0),
            X,
            body=subgraph([STEP, op("Neg", STEP)], state=np.float32, row=np.float32),
            num_scan_inputs=1,
            scan_input_axes=[1],
            scan_input_directions=[1],
            scan_output_axes=[-1],
            outputs=2,
        )
    ),
]

# On the CPU only.
FURTHER_ON_CPU = {
    "scatters": (IMAGE, SCATTERS, 21),
    "cache": (
        IMAGE,
        [op("TensorScatter", X, noise(2, 4, 2, 6), [1, 4])],
        24,
    ),
    "old_scatter": (
        SEQUENCE,
        [op("Scatter", X, integers(0, 5, 2, 1, 6), noise(2, 1, 6), axis=1)],
        10,
    ),
    "recurrent": (SEQUENCE, RECURRENT, 21),
    "found_sizes": (SEQUENCE, FOUND, 21),
    "control": (SEQUENCE, CONTROL, 21),
}

# No other runtime draws the same numbers.
NOISE = {
    "normal": op("RandomNormal", shape=[200, 100], mean=1.0, scale=2.0, name="normal"),
    "normal_like": op("RandomNormalLike", X, seed=3.0, name="normal_like"),
    "uniform": op("RandomUniform", shape=[200, 100], low=-1.0, high=3.0, name="uniform"),
    "uniform_like": op("RandomUniformLike", X, dtype=TensorProto.FLOAT, name="uniform_like"),
}
