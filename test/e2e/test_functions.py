"""Inlined tensors are named by the path of calls that leads to them."""

import json
import re

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_terms import noise
from support import ROOT, assert_close, assert_equal, oracle, sqnr
from trained_networks import Network, Training

V1 = ROOT / "test/formats/v1"
DATA = {"x": noise(8, 4, 6, 6)}


def nested_model(labels=("first", "second"), inner_opset=17):
    """Calls Block twice, which calls Unit twice."""

    def node(op_type, inputs, output, name="", **attributes):
        domain = "local" if op_type in ("Unit", "Block") else ""
        return helper.make_node(op_type, inputs, [output], name, domain=domain, **attributes)

    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)]
    unit = [node("Conv", ["a", "w"], "sum", "conv", pads=[1] * 4), node("Tanh", ["sum"], "b")]
    block = [
        node("Unit", ["a", "w"], "middle", "left"),
        node("Unit", ["middle", "w"], "branch", "right"),
        node("Add", ["a", "branch"], "b", "add"),
    ]
    functions = [
        helper.make_function(
            "local", "Unit", ["a", "w"], ["b"], unit, [helper.make_opsetid("", inner_opset)]
        ),
        helper.make_function("local", "Block", ["a", "w"], ["b"], block, opsets),
    ]
    graph = helper.make_graph(
        [node("Block", ["x", "w"], "h", labels[0]), node("Block", ["h", "w"], "y", labels[1])],
        "nested",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, DATA["x"].shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, DATA["x"].shape)],
        [numpy_helper.from_array(noise(4, 4, 3, 3) / 6, "w")],
    )
    return helper.make_model(graph, opset_imports=opsets, functions=functions, ir_version=10)


def read_names(text):
    """Those of the ops, in order."""
    return re.findall(r' = qnn\..*qnn\.name = "([^"]*)"', text)


def expected_names(first, second):
    inner = "left/sum", "middle", "right/sum", "branch"
    return [*(f"{first}/{n}" for n in inner), "h", *(f"{second}/{n}" for n in inner), "y"]


@pytest.mark.parametrize(
    ("labels", "paths"),
    [
        (("first", "second"), ("first", "second")),
        (("", ""), ("Block", "Block_1")),
        (("same", "same"), ("same", "same_1")),
    ],
)
def test_onnx_names(tools, labels, paths):
    model = nested_model(labels)
    assert read_names(tools.translate(model)) == expected_names(*paths)
    assert_close(tools.run(model, DATA), oracle(nested_model(), DATA))


def test_a_function_of_another_opset(tools):
    model = nested_model(inner_opset=13)
    assert read_names(tools.translate(model)) == expected_names("first", "second")
    assert_close(tools.run(model, DATA), oracle(nested_model(), DATA))


def test_the_callers_name_wins_a_clash(tools):
    model = nested_model()
    model.graph.node[0].output[0] = model.graph.node[1].input[0] = "first/middle"
    names = read_names(tools.translate(model))
    assert (names[1], names[4]) == ("first/middle_1", "first/middle")
    assert_close(tools.run(model, DATA), oracle(model, DATA))


def test_a_trained_networks_names(tools):
    text = tools.translate(Network(Training(functions=True)).model)
    names = read_names(tools.opt(text, "--qopt-prepare"))
    assert len(set(names)) == len(names)
    assert {"block0/conv0.relu_out", "block1/conv0.relu_out", "block1/add_out"} <= set(names)


def test_an_inlined_tensor_can_be_an_output(tools):
    got = tools.run(nested_model(), DATA, "--outputs=second/left/sum,second/middle")
    np.testing.assert_allclose(np.tanh(got["second/left/sum"]), got["second/middle"], atol=1e-5)
    both = tools.run(nested_model(), DATA, "--outputs=+sum__5,second/left/sum")
    assert list(both) == ["y", "sum__5", "second/left/sum"]
    np.testing.assert_array_equal(both["sum__5"], both["second/left/sum"])
    former = tools.run(nested_model(), DATA, "--outputs=sum__5")
    np.testing.assert_allclose(former["sum__5"], got["second/left/sum"], atol=1e-5)


IMAGE = "tensor<8x6x6x4xf32>"
WEIGHTS = "tensor<4x1x1x4xf32>"
MLIR = f"""
func.func @unit(%a: {IMAGE}, %w: {WEIGHTS}) -> {IMAGE} {{
  %0 = qnn.conv %a, %w {{qnn.name = "sum"}} : ({IMAGE}, {WEIGHTS}) -> {IMAGE}
  %1 = qnn.tanh %0 : {IMAGE}
  return %1 : {IMAGE}
}}
func.func private @block(%a: {IMAGE}) -> {IMAGE} {{
  %w = qnn.constant dense<{noise(4, 1, 1, 4).round(2).tolist()}> : {WEIGHTS}
  %0 = call @unit(%a, %w) {{qnn.name = "left"}} : ({IMAGE}, {WEIGHTS}) -> {IMAGE}
  %1 = call @unit(%0, %w) {{qnn.name = "right"}} : ({IMAGE}, {WEIGHTS}) -> {IMAGE}
  return %1 : {IMAGE}
}}
func.func @main(%x: {IMAGE} {{qnn.name = "x"}}) -> {IMAGE} {{
  %0 = call @block(%x) {{qnn.name = "first"}} : ({IMAGE}) -> {IMAGE}
  %1 = call @block(%0) {{qnn.name = "second"}} : ({IMAGE}) -> {IMAGE}
  return %1 : {IMAGE}
}}"""
PIXELS = {"x": noise(8, 6, 6, 4)}


def test_mlir_calls_run(tools):
    expected = PIXELS["x"]
    for _ in range(4):
        expected = np.tanh(expected @ noise(4, 1, 1, 4).round(2).reshape(4, 4).T)
    assert_close(tools.run(MLIR, PIXELS), {"output": expected})


@pytest.mark.parametrize(
    ("model", "data"), [(nested_model(), DATA), (MLIR, PIXELS)], ids=["onnx", "mlir"]
)
def test_names_serve_tables_rules_and_reports(tools, model, data):
    table = tools.path(".json")
    first, report = tools.quantize(model, data, "--table", table, "--exclude=second/left/*")
    sums = {f"{block}/{unit}/sum" for block in ("first", "second") for unit in ("left", "right")}
    assert sums <= json.loads(table.read_text())["tensors"].keys()
    assert (report["layers"], report["int8_layers"]) == (4, 3)
    assert "second/left/sum" in json.dumps(report["float_ops"])
    flags = "--table", table, "--exclude=second/left/*", "-o", (second := tools.path(".mlirbc"))
    tools.call("qopt-quantize", tools.save(model), *flags)
    assert_equal(tools.run(second, data), tools.run(first, data))


def test_a_cycle_of_mlir_calls_is_refused(tools):
    model = MLIR.replace("%1 = qnn.tanh %0 :", f"%1 = call @block(%0) : ({IMAGE}) ->")
    assert "functions form a cycle" in tools.refuse("qopt-run", tools.save(model))


def test_calls_that_multiply_are_refused(tools):
    signature = f"({IMAGE}) -> {IMAGE}"
    model = f"func.func @f0(%a: {IMAGE}) -> {IMAGE} {{ return %a : {IMAGE} }}"
    for level in range(1, 40):
        model += f"""func.func @f{level}(%a: {IMAGE}) -> {IMAGE} {{
          %0 = call @f{level - 1}(%a) : {signature}
          %1 = call @f{level - 1}(%0) : {signature}
          return %1 : {IMAGE}
        }}"""
    assert "more nodes than the limit" in tools.refuse("qopt-run", tools.save(model))


@pytest.mark.parametrize(("table", "flags"), [("table", []), ("sliced", ["--slice-step=2"])])
def test_a_table_with_the_former_names(tools, table, flags):
    source, path = V1 / "functions.onnx", tools.path(".mlir")
    flags = [*flags, "--table", V1 / f"functions-{table}.json"]
    tools.call("qopt-quantize", source, *flags, "-o", path)
    assert "first/left/sum" in read_names(path.read_text())
    assert sqnr(tools.run(path, DATA), oracle(source, DATA)) > 25


@pytest.mark.parametrize(
    "selector", ['names = ["conv__5"]', 'names = ["su*5"]', 'tensors = ["sum__5"]']
)
def test_a_rule_with_a_former_name(tools, selector):
    config = tools.configure(f"[[rules]]\n{selector}\nfallback = true")
    _, report = tools.quantize(V1 / "functions.onnx", DATA, config)
    assert report["int8_layers"] == 3
    assert "second/left/sum" in json.dumps(report["float_ops"])
