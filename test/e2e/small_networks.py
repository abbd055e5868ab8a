"""Small networks in the shapes that exporters give real ones."""

import numpy as np
from onnx import TensorProto, helper
from onnx_terms import X, build_model, noise, op

WIDTH, HEADS, VOCABULARY = 32, 4, 50
LOWEST = float(np.finfo(np.float32).min)


def residual_network():
    """Takes images of any number and size. Its tensors are `stage1_0`, `stage2_0`, `logits_0`."""

    def conv(x, inputs, outputs, size, **attributes):
        weights = noise(outputs, inputs, size, size) / np.float32(size * inputs**0.5)
        return op("Conv", x, weights, noise(outputs) / 4, pads=[size // 2] * 4, **attributes)

    stem = op("MaxPool", op("Relu", conv(X, 3, 8, 3)), kernel_shape=[3, 3], pads=[1] * 4)
    branch = conv(op("Relu", conv(stem, 8, 8, 3)), 8, 8, 1)
    stage1 = op("Relu", op("Add", branch, stem), name="stage1")
    parts = [op("Relu", conv(stage1, 8, 8, size, strides=[2, 2])) for size in (1, 3)]
    stage2 = op("Concat", *parts, axis=1, name="stage2")
    rows = op("Flatten", op("GlobalAveragePool", stage2))
    logits = op("Gemm", rows, noise(16, 5), noise(5), name="logits")
    return build_model(["batch", 3, "height", "width"], [logits])


def encoder(hidden_score=LOWEST, outlier=1.0):
    """A BERT layer on `x`, the token ids, and `mask`. One channel is `outlier` times the others."""
    rng = np.random.default_rng(0)
    gains = np.float32([outlier] + [1] * (WIDTH - 1))

    def normal(*shape):
        return rng.normal(size=shape).astype(np.float32)

    def dense(x, inputs, outputs, undo=1.0):
        weights = (normal(outputs, inputs) / np.float32(inputs**0.5) / undo).T.copy()
        return op("Add", op("MatMul", x, weights), normal(outputs) / 4)

    def normalize(x, scale):
        return op("LayerNormalization", x, scale, np.zeros(WIDTH, np.float32))

    def split_heads(x, order):
        return op("Transpose", op("Reshape", x, [0, 0, HEADS, -1]), perm=order)

    positions = op("Range", 0, op("Gather", op("Shape", X), 1), 1)
    tables = normal(VOCABULARY, WIDTH), normal(256, WIDTH)
    tokens = op("Add", op("Gather", tables[0], X), op("Gather", tables[1], positions))
    normalized = normalize(tokens, gains)
    queries, keys, values = (dense(normalized, WIDTH, WIDTH, gains) for _ in range(3))
    scores = op("MatMul", split_heads(queries, [0, 2, 1, 3]), split_heads(keys, [0, 2, 3, 1]))
    visible = op("Unsqueeze", op("Cast", "mask", to=TensorProto.BOOL), [1, 2])
    masked = op("Add", op("Div", scores, 4.0), op("Where", visible, 0.0, hidden_score))
    mixed = op("MatMul", op("Softmax", masked), split_heads(values, [0, 2, 1, 3]))
    merged = op("Reshape", op("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, WIDTH])
    attended = dense(merged, WIDTH, WIDTH)
    inner = op("Gelu", dense(normalize(attended, gains), WIDTH, 2 * WIDTH, gains))
    result = op("Add", dense(inner, 2 * WIDTH, WIDTH), attended, name="states")

    model = build_model(["batch", "tokens"], [result])
    del model.graph.input[:]
    model.graph.input.extend(
        helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", "tokens"])
        for name in (X, "mask")
    )
    return model


def sentences(count, length):
    """Token ids and masks that hide up to half of each row."""
    rng = np.random.default_rng([count, length])
    ends = rng.integers(length // 2, length + 1, (count, 1))
    ids = rng.integers(0, VOCABULARY, (count, length))
    return {X: ids, "mask": (np.arange(length) < ends).astype(np.int64)}
