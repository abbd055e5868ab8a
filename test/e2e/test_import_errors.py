"""A model that cannot be imported gives one line that names the cause, and no output."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnx_terms import Term, X, build_model, noise, op
from support import Tools

IMAGE = (1, 4, 6, 6)
WEIGHTS = noise(2, 4, 3, 3)
RUN_TIME_INTEGERS = op("Cast", op("Reshape", X, [-1]), to=TensorProto.INT64)


def refusal(tools: Tools, model: onnx.ModelProto | Path) -> str:
    path = tools.save(model)
    line = tools.refuse("qopt-translate", "--import-onnx", path, "-o", tools.folder / "out.mlir")
    assert (
        line.startswith("qopt-translate: error: ")
        and str(path) in line
        and line.strip().isprintable()
    )
    return line.strip()


def conv_model() -> onnx.ModelProto:
    return build_model(IMAGE, [op("Conv", X, WEIGHTS)])


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (None, "No such file"),
        (b"", "the file is empty"),
        (b"module {\n}\n", "not an ONNX model"),
        (bytes(range(256)), "not an ONNX model"),
        (conv_model().SerializeToString()[:200], "truncated"),
        # Cut between two fields, it is still valid protobuf.
        (conv_model().SerializeToString()[:-6], "truncated"),
    ],
    ids=["missing", "empty", "text", "binary", "cut_in_graph", "cut_after_graph"],
)
def test_bad_file(contents: bytes | None, cause: str, tools: Tools) -> None:
    path = tools.path(".onnx")
    if contents is not None:
        path.write_bytes(contents)
    assert cause in refusal(tools, path)


def test_existing_output_survives(tools: Tools) -> None:
    (output := tools.folder / "out.mlir").write_text("earlier work")
    refusal(tools, build_model(IMAGE, [op("Det", X)]))
    assert output.read_text() == "earlier work"


def test_old_opset(tools: Tools) -> None:
    model = build_model(IMAGE, [op("Add", X, X)], opset=6)
    assert "opset 6, but 7 or later" in refusal(tools, model)


def test_unsupported_operators_are_listed_together(tools: Tools) -> None:
    terms = [op("Det", X, name=f"d{i}") for i in range(5)]
    terms += [op("Relu", X, name="gate", domain="org.example"), op("Unheard", X, name="a\nb")]
    assert refusal(tools, build_model(IMAGE, terms, opset=9)).endswith(
        "unsupported operators: Det (nodes 'd0', 'd1', 'd2' and 2 more), Unheard (node 'a b'), "
        "org.example.Relu (node 'gate')"
    )


BAD_NODES: list[tuple[Term, str]] = [
    (op("Relu", X, slope=1.0), "unrecognized attribute: slope"),
    (op("Add", X, noise(5)), "cannot broadcast 1x4x6x6 with 5"),
    (op("Add", X, 1), "inputs of type float32, int64"),
    (op("Cast", X, to=TensorProto.STRING), "unsupported type string"),
    (op("Dropout", X, 0.5, True), "training_mode"),
    (op("Conv", X, noise(2, 3, 3, 3)), "4 input channels, but weights for 3"),
    (op("Conv", X, WEIGHTS, strides=[0, 1]), "invalid value 0 in 'strides'"),
    (op("Conv", X, WEIGHTS, pads=[0, 0]), "2 values in 'pads', expected 4"),
    (op("Conv", X, WEIGHTS, kernel_shape=[2, 2]), "'kernel_shape'"),
    (op("Conv", X, WEIGHTS, auto_pad="FULL"), "mode 'FULL'"),
    (op("BatchNormalization", X, *noise(4, 4), training_mode=1, outputs=3), "training"),
    (op("ReduceMean", X, [1, -3]), "lists axis 1 twice"),
    (op("Gemm", X, noise(6, 6)), "needs matrices"),
    (op("Gemm", op("Flatten", X), noise(144, 2), noise(3, 2)), "cannot broadcast 3x2 to 1x2"),
    (op("BatchNormalization", X, *noise(4, 4), training_mode=1, outputs=3), "training mode"),
    (op("Softmax", X, axis=4), "axis 4 for a tensor of rank 4"),
    (op("Pad", X, [0] * 8, mode="mirror"), "mode 'mirror'"),
    (op("Reshape", X, [5, -1]), "cannot reshape 1x4x6x6 to 5x?"),
    (op("Squeeze", X, [1]), "cannot remove axis 1"),
    (op("Split", X, axis=2**63 - 1, num_outputs=2, outputs=2), "for a tensor of rank 4"),
    (op("Split", X, [1, 2], axis=1, outputs=2), "sum to 3 for an axis of size 4"),
    (op("Squeeze", X, RUN_TIME_INTEGERS), "constant integers as its input 'axes'"),
    (op("Resize", X, None, None, [1, 4, 0, 3]), "positive sizes"),
    (op("DepthToSpace", X, blocksize=3), "cannot reshape"),
    (op("Gather", X, 1), "index 1 for an axis of size 1"),
    (op("ConstantOfShape", [2**40, 2**40]), "above the limit of 2^34 elements"),
]


@pytest.mark.parametrize(("term", "cause"), BAD_NODES, ids=[cause for _, cause in BAD_NODES])
def test_bad_node(term: Term, cause: str, tools: Tools) -> None:
    model = build_model(IMAGE, [term])
    node = model.graph.node[-1]
    line = refusal(tools, model)
    assert f"node '{node.name}' ({node.op_type}) " in line and cause in line


def test_node_that_needs_a_fixed_size(tools: Tools) -> None:
    term = op("ConvTranspose", X, noise(4, 2, 3, 3), output_shape=[8, 8])
    assert "fixed" in refusal(tools, build_model((1, 4, "H", 6), [term])).split(") needs ")[1]


def test_failed_version_conversion_names_the_node(tools: Tools) -> None:
    norm = op("BatchNormalization", op("Relu", X), *noise(4, 4, 6, 6), spatial=0, name="norm")
    line = refusal(tools, build_model(IMAGE, [op("Relu", norm)], opset=7))
    assert "node 'norm' (BatchNormalization)" in line and "spatial" in line


def test_undefined_tensor(tools: Tools) -> None:
    assert "'nowhere'" in refusal(tools, build_model(IMAGE, [op("Add", X, "nowhere")]))


def test_input_without_a_shape(tools: Tools) -> None:
    model = conv_model()
    model.graph.input[0].type.tensor_type.ClearField("shape")
    assert "input 'x' declares no shape" in refusal(tools, model)


def test_input_of_an_unsupported_type(tools: Tools) -> None:
    model = build_model([2], [op("Identity", X)], dtype=np.complex64)
    assert "input 'x' has the unsupported type complex64" in refusal(tools, model)


def test_output_of_another_type_than_declared(tools: Tools) -> None:
    assert "output 'shape0_0'" in refusal(tools, build_model(IMAGE, [op("Shape", X)]))


def test_tensor_with_too_little_data(tools: Tools) -> None:
    model = conv_model()
    model.graph.initializer[0].raw_data = bytes(8)
    assert "tensor 'constant0' has 8 bytes of data, expected 288" in refusal(tools, model)


def test_recursive_function(tools: Tools) -> None:
    model = build_model(IMAGE, [op("Again", X, domain="local")])
    model.opset_import.append(helper.make_opsetid("local", 1))
    body = [helper.make_node("Again", ["a"], ["b"], domain="local")]
    model.functions.append(
        helper.make_function("local", "Again", ["a"], ["b"], body, list(model.opset_import))
    )
    assert "cycle" in refusal(tools, model)


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"location": "absent.bin"}, "'absent.bin', which is not a file"),
        ({"location": "../outside.bin"}, "within the model's folder"),
        ({"location": "{parent}/outside.bin"}, "within the model's folder"),
        ({"location": "link.bin"}, "within the model's folder"),
        ({"location": "inside.bin", "offset": "4"}, "too short"),
        ({"location": "inside.bin", "offset": "-4"}, "invalid offset"),
        ({"location": "inside.bin", "length": "4"}, "4 bytes of data, expected 288"),
    ],
)
def test_bad_external_data(entries: dict[str, str], cause: str, tools: Tools) -> None:
    folder = tools.folder / "model"
    folder.mkdir()
    WEIGHTS.tofile(folder / "inside.bin")
    WEIGHTS.tofile(tools.folder / "outside.bin")
    (folder / "link.bin").symlink_to(tools.folder / "outside.bin")
    model = conv_model()
    tensor = model.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=value.format(parent=tools.folder))
    (path := folder / "model.onnx").write_bytes(model.SerializeToString())
    assert cause in refusal(tools, path)
