"""A table belongs to a source model, however that is saved, cut or compiled."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_terms import noise
from support import assert_equal, oracle, sqnr

import qopt

DATA = {"x": noise(8, 4, 5, 5)}


def network(batch="N", gain=1.0, alpha=0.1):
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["sum"], pads=[1] * 4),
        helper.make_node("Mul", ["sum", "factor"], ["scaled"]),
        helper.make_node("LeakyRelu", ["scaled"], ["hidden"], alpha=alpha),
        helper.make_node("Conv", ["hidden", "v"], ["y"]),
    ]
    weights = {"w": noise(4, 4, 3, 3) * gain, "factor": np.float32(2), "v": noise(4, 4, 1, 1)}
    x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, [batch, 4, 5, 5]) for n in "xy")
    tensors = [numpy_helper.from_array(np.float32(w), name) for name, w in weights.items()]
    graph = helper.make_graph(nodes, "network", [x], [y], tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def calibrate(tools, model, *flags, data=DATA):
    """The table, and the results of the model that was made with it."""
    quantized, _ = tools.quantize(model, data, "--table", table := tools.path(".json"), *flags)
    return table, tools.run(quantized, data)


def apply(tools, model, table, *flags, data=DATA):
    flags = *flags, "--min-sqnr=0", "-o", (path := tools.path(".mlirbc"))
    tools.call("qopt-quantize", tools.save(model), "--table", table, *flags)
    return tools.run(path, data)


def refuse(tools, model, table, *flags):
    flags = *flags, "-o", tools.path(".mlirbc")
    return tools.refuse("qopt-quantize", tools.save(model), "--table", table, *flags)


def test_a_model_that_is_saved_otherwise_is_the_same(tools):
    table, expected = calibrate(tools, network())
    described = network()
    described.doc_string, described.producer_name, described.ir_version = "A net", "other", 9
    described.graph.node[0].doc_string = described.graph.name = "Another"
    described.opset_import.append(helper.make_opsetid("ai.onnx.ml", 3))
    typed = network()
    for tensor in typed.graph.initializer:
        tensor.float_data.extend(numpy_helper.to_array(tensor).flat)
        tensor.ClearField("raw_data")
    typed.graph.initializer.reverse()
    typed.graph.input.append(helper.make_tensor_value_info("v", TensorProto.FLOAT, [4, 4, 1, 1]))
    external = tools.path(".onnx")
    onnx.save(network(), external, save_as_external_data=True, location="w.bin", size_threshold=0)
    inferred = onnx.shape_inference.infer_shapes(network(batch=8))
    for model in described, typed, external, inferred, tools.translate(network()):
        assert_equal(apply(tools, model, table), expected)
    assert_equal(apply(tools, network(), table, "--shape=x=8x4x5x5"), expected)


def test_another_model_is_refused(tools):
    table, _ = calibrate(tools, network())
    imported = tools.translate(network())
    edited = imported.replace("dense<2.0", "dense<3.0")
    assert edited != imported
    for model in network(gain=1.001), network(alpha=0.2), edited:
        assert "same model and weights" in refuse(tools, model, table)


def test_a_table_serves_a_graph_that_other_passes_prepared(tools):
    table, _ = calibrate(tools, network())
    passes = "unseal-source", "name-tensors", "layout", "fold-batch-norm", "fuse-constant"
    flags = [f"--qopt-{name}" for name in (*passes, "seal-source", f"int8=table={table}")]
    quantized = tools.opt(tools.translate(network()), *flags)
    assert "qnn.pad" not in quantized
    assert sqnr(tools.run(quantized, DATA), oracle(network(), DATA)) > 30


def test_a_table_serves_a_part_of_its_model(tools):
    table, _ = calibrate(tools, network())
    part, expected = calibrate(tools, network(), "--outputs=hidden")
    for model in network(), tools.translate(network()):
        assert_equal(apply(tools, model, table, "--outputs=hidden"), expected)
    assert "no range for tensor 'y'" in refuse(tools, network(), part)


@pytest.mark.parametrize(("flag", "name"), [("--outputs=sum", "sum"), ("--slice-step=2", "x[0:2]")])
def test_a_missing_range_is_an_error(tools, flag, name):
    table, _ = calibrate(tools, network())
    assert f"no range for tensor '{name}'" in refuse(tools, network(), table, flag)


BRANCHES = """
!t = tensor<8x2xf32>
func.func @main(%x: !t {qnn.name = "x"}) -> (!t {qnn.name = "small"}, !t {qnn.name = "large"}) {
  %v = qnn.constant dense<[[0.1, 0.2], [0.3, -0.1]]> : tensor<2x2xf32>
  %w = qnn.constant dense<[[10.0, 20.0], [30.0, -10.0]]> : tensor<2x2xf32>
  %0 = qnn.dense %x, %v : (!t, tensor<2x2xf32>) -> !t
  %small = qnn.dense %0, %v {qnn.name = "small"} : (!t, tensor<2x2xf32>) -> !t
  %1 = qnn.dense %x, %w : (!t, tensor<2x2xf32>) -> !t
  %large = qnn.dense %1, %v {qnn.name = "large"} : (!t, tensor<2x2xf32>) -> !t
  return %small, %large : !t, !t
}"""


def test_a_made_up_name_follows_its_tensor(tools):
    """Without the first branch, 'dense' names the tensor that was 'dense_1'."""
    data = {"x": noise(8, 2)}
    whole, _ = calibrate(tools, BRANCHES, data=data)
    assert json.loads(whole.read_text())["derivations"].keys() == {"dense", "dense_1"}
    _, expected = calibrate(tools, BRANCHES, "--outputs=large", data=data)
    assert_equal(apply(tools, BRANCHES, whole, "--outputs=large", data=data), expected)
    other, _ = calibrate(tools, BRANCHES, "--outputs=small", data=data)
    assert "no range for tensor 'dense'" in refuse(tools, BRANCHES, other, "--outputs=large")


def test_python_takes_a_table_for_any_form_of_the_model(tools):
    table, expected = calibrate(tools, network())
    loaded = qopt.load(network())
    loaded.save(bytecode := tools.path(".mlirbc"))
    for model in network(), loaded, bytecode:
        qopt.quantize(model, table=table, min_sqnr=0).save(path := tools.path(".mlirbc"))
        assert_equal(tools.run(path, DATA), expected)


def test_a_fixed_shape_keeps_the_tensors_within_an_operator(tools):
    """An old Softmax works between two reshapes, which are dynamic only for open shapes."""
    model = network()
    model.opset_import[0].version = 11
    model.graph.node[2].CopyFrom(helper.make_node("Softmax", ["scaled"], ["hidden"], axis=2))
    for port in *model.graph.input, *model.graph.output:
        port.type.tensor_type.shape.dim[2].dim_param = "H"
    table, _ = calibrate(tools, model)
    assert "softmax" in json.loads(table.read_text())["derivations"]
    assert sqnr(apply(tools, model, table, "--shape=x=8x4x5x5"), oracle(model, DATA)) > 20
