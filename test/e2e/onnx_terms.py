"""Builds small ONNX models from nested expressions, such as op("Relu", op("Add", X, bias))."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

X = "x"
Shape = Sequence[int | str | None]


@dataclass(frozen=True, eq=False)
class Call:
    op_type: str
    inputs: tuple[Any, ...]
    attributes: dict[str, Any]
    outputs: int


@dataclass(frozen=True)
class Term:
    """One output of a node."""

    call: Call
    index: int = 0

    def __getitem__(self, index: int) -> "Term":
        return replace(self, index=index)


def op(op_type: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> Term:
    """An input is a Term, a tensor's name, None if omitted, or the data of an initializer."""
    return Term(Call(op_type, inputs, attributes, outputs))


def noise(*shape: int, dtype: DTypeLike = np.float32) -> NDArray[Any]:
    rng = np.random.default_rng([len(shape), *shape])
    return np.asarray(rng.normal(size=shape)).astype(dtype)


def build_model(
    shape: Shape,
    terms: Sequence[Term],
    opset: int = 21,
    dtype: DTypeLike = np.float32,
) -> onnx.ModelProto:
    """A model with the input x and an output per term. Tensors are named after their nodes."""
    nodes: dict[Call, onnx.NodeProto] = {}
    initializers: list[onnx.TensorProto] = []

    def name_of(value: Any) -> str:
        if value is None or isinstance(value, str):
            return value or ""
        if isinstance(value, Term):
            return str(node_of(value.call).output[value.index])
        if not isinstance(value, onnx.TensorProto):
            value = numpy_helper.from_array(
                np.asarray(value, dtype if isinstance(value, float) else None)
            )
        value.name = f"constant{len(initializers)}"
        initializers.append(value)
        return str(value.name)

    def node_of(call: Call) -> onnx.NodeProto:
        if call not in nodes:
            inputs = [name_of(value) for value in call.inputs]
            name = call.attributes.get("name", f"{call.op_type.lower()}{len(nodes)}")
            outputs = [f"{name}_{i}" for i in range(call.outputs)]
            attributes = {**call.attributes, "name": name}
            nodes[call] = helper.make_node(call.op_type, inputs, outputs, **attributes)
        return nodes[call]

    element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    outputs = [helper.make_tensor_value_info(name_of(term), element_type, None) for term in terms]
    inputs = [helper.make_tensor_value_info(X, element_type, shape)]
    graph = helper.make_graph(list(nodes.values()), "test", inputs, outputs, initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def merge_by_shape(
    cases: Mapping[str, tuple[Shape, Sequence[Term]]],
) -> dict[str, tuple[Shape, list[Term]]]:
    """Fewer, larger cases, since starting the compiler takes most of a small one's time."""
    merged: dict[str, tuple[Shape, list[Term]]] = {}
    for shape, terms in cases.values():
        merged.setdefault("x".join(map(str, shape)), (shape, []))[1].extend(terms)
    return merged


def build_untyped(
    shape: Shape, terms: Sequence[Term], opset: int = 21, dtype: DTypeLike = np.float32
) -> onnx.ModelProto:
    """Like build_model, for outputs of any type and operators of com.microsoft."""
    model = build_model(shape, terms, opset, dtype)
    for output in model.graph.output:
        output.ClearField("type")
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model


_graph_numbers = itertools.count()


def subgraph(terms: Sequence[Term], **inputs: DTypeLike) -> onnx.GraphProto:
    """For an attribute. Its terms read `inputs`, and the tensors around it, by name."""
    graph = build_untyped([], terms).graph
    graph.name = f"graph{next(_graph_numbers)}"
    own = {name for node in graph.node for name in node.output}
    own |= {tensor.name for tensor in graph.initializer}
    for node in graph.node:
        for names in node.input, node.output:
            names[:] = [f"{graph.name}/{name}" if name in own else name for name in names]
    for value in [*graph.initializer, *graph.output, *graph.node]:
        value.name = f"{graph.name}/{value.name}"
    del graph.input[:]
    for name, dtype in inputs.items():
        element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        graph.input.append(helper.make_tensor_value_info(name, element_type, None))
    return graph


def results(term: Term) -> list[Term]:
    """All the outputs of its node."""
    return [term[i] for i in range(term.call.outputs)]
