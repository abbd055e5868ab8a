"""A small decoder with a cache, in the form that exporters give one."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

WORDS, WIDTH, HEADS, GROUPS, HEAD, LAYERS = 300, 96, 4, 2, 24, 2
CACHES = [f"{layer}.{part}" for layer in range(LAYERS) for part in ("key", "value")]


class Graph:
    """Each method adds the node of that name. An input that is no name is a constant."""

    def __init__(self):
        self.nodes, self.constants = [], []

    def constant(self, value):
        value = np.asarray(value)
        value = value.astype(np.float32) if value.dtype == np.float64 else value
        self.constants.append(numpy_helper.from_array(value, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def __getattr__(self, op_type):
        def add(*inputs, name=None, **attributes):
            name = name or f"t{len(self.nodes)}"
            inputs = [x if isinstance(x, str) else self.constant(x) for x in inputs]
            self.nodes.append(helper.make_node(op_type, inputs, [name], name, **attributes))
            return name

        return add


def build_decoder():
    g, rng = Graph(), np.random.default_rng(0)
    # A few loud channels, as trained models have.
    gains = np.where(np.arange(WIDTH) % 19 == 0, 6.0, 1.0)

    def dense(x, inputs, outputs, name, gain=1.0):
        return g.MatMul(x, rng.normal(0, gain / inputs**0.5, (inputs, outputs)), name=name)

    def norm(x, gains):
        return g.Mul(g.Div(x, g.Sqrt(g.Add(g.ReduceMean(g.Mul(x, x), [-1]), 1e-6))), gains)

    def split(x, heads):
        return g.Transpose(g.Reshape(x, [0, 0, heads, HEAD]), perm=[0, 2, 1, 3])

    def repeat(x):
        copies = g.Expand(g.Unsqueeze(x, [2]), [HEADS // GROUPS, 1, 1])
        return g.Reshape(copies, g.Concat([0, HEADS], g.Shape(x, start=2), axis=0))

    table = rng.normal(0, 0.2, (WORDS, WIDTH))
    x = g.Gather(table, "input_ids", name="words")
    x = g.Add(x, g.Gather(rng.normal(0, 0.1, (WIDTH, WIDTH)), "position_ids", name="places"))
    keys = g.Range(0, g.Squeeze(g.Shape("attention_mask", start=1)), 1)
    is_seen = g.And(
        g.LessOrEqual(keys, g.Unsqueeze("position_ids", [1, 3])),
        g.Unsqueeze(g.Cast("attention_mask", to=TensorProto.BOOL), [1, 2]),
    )
    mask = g.Where(is_seen, 0.0, -1e30)
    for i in range(LAYERS):
        y = norm(x, gains)
        query = split(dense(y, WIDTH, WIDTH, f"query{i}", 0.5), HEADS)
        key, value = (
            g.Concat(
                f"past_key_values.{i}.{part}",
                split(dense(y, WIDTH, GROUPS * HEAD, f"{part}{i}", 0.5), GROUPS),
                axis=2,
                name=f"present.{i}.{part}",
            )
            for part in ("key", "value")
        )
        scores = g.MatMul(query, g.Mul(g.Transpose(repeat(key), perm=[0, 1, 3, 2]), HEAD**-0.5))
        mixed = g.MatMul(g.Softmax(g.Add(scores, mask)), repeat(value))
        joined = g.Reshape(g.Transpose(mixed, perm=[0, 2, 1, 3]), [0, 0, WIDTH])
        x = g.Add(x, dense(joined, WIDTH, WIDTH, f"out{i}"))
        up = dense(norm(x, gains), WIDTH, 200, f"up{i}")
        x = g.Add(x, dense(g.Mul(up, g.Sigmoid(up)), 200, WIDTH, f"down{i}"))
    g.MatMul(norm(x, 1.0), table.T, name="logits")

    def port(name, *shape):
        kind = TensorProto.INT64 if len(shape) == 1 else TensorProto.FLOAT
        return helper.make_tensor_value_info(name, kind, ["batch", *shape])

    inputs = [port("input_ids", "new"), port("attention_mask", "all"), port("position_ids", "new")]
    inputs += [port(f"past_key_values.{name}", GROUPS, "past", HEAD) for name in CACHES]
    outputs = [port("logits", "new", WORDS)]
    outputs += [port(f"present.{name}", GROUPS, "all", HEAD) for name in CACHES]
    graph = helper.make_graph(g.nodes, "decoder", inputs, outputs, g.constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    onnx.checker.check_model(model)
    return model


def make_feed(tokens, before=None):
    """`before` is the outputs for the tokens so far."""
    batch, count = tokens.shape
    empty = np.zeros((batch, GROUPS, 0, HEAD), np.float32)
    past = {f"past_key_values.{n}": before[f"present.{n}"] if before else empty for n in CACHES}
    total = count + past["past_key_values.0.key"].shape[2]
    return {
        "input_ids": tokens,
        "attention_mask": np.ones((batch, total), np.int64),
        "position_ids": np.tile(np.arange(total - count, total), (batch, 1)),
        **past,
    }


def make_text(*shape):
    return np.random.default_rng([*shape]).integers(0, WORDS, shape)
