"""A model beyond a limit is refused in one line, before it takes much time or memory."""

import resource
import subprocess

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx_terms import X, build_untyped, noise, op
from support import BIN


def refusal(tools, model):
    return tools.refuse("qopt-translate", "--import-onnx", tools.save(model))


def function_tower(depth, width):
    """Each function calls the one below it `width` times in a row."""
    model = build_untyped([2], [op(f"F{depth}", X, domain="local")])
    model.opset_import.append(helper.make_opsetid("local", 1))
    for level in range(1, depth + 1):
        callee, domain = (f"F{level - 1}", "local") if level > 1 else ("Neg", "")
        body = [
            helper.make_node(callee, [f"t{i}"], [f"t{i + 1}"], domain=domain) for i in range(width)
        ]
        model.functions.append(
            helper.make_function(
                "local", f"F{level}", ["t0"], [f"t{width}"], body, model.opset_import
            )
        )
    return model


@pytest.mark.parametrize(
    ("shape", "term"),
    [
        ([1] * 17, op("Relu", X)),
        ([1], op("Add", X, noise(*[1] * 17))),
        ([1], op("Unsqueeze", X, list(range(16)))),
        ([1], op("Reshape", X, [1] * 17)),
        ([1] * 9, op("Gather", X, np.zeros([1] * 9, np.int64))),
    ],
    ids=["input", "constant", "unsqueeze", "reshape", "gather"],
)
def test_rank(shape, term, tools):
    assert refusal(tools, build_untyped(shape, [term])).strip().endswith(" 16")


def test_highest_rank_runs(tools):
    x = noise(2, *[1] * 14, 3)
    (got,) = tools.run(build_untyped(x.shape, [op("Transpose", op("Neg", X))]), {X: x}).values()
    np.testing.assert_array_equal(got, -x.T, strict=True)


@pytest.mark.parametrize(
    ("shape", "term"),
    [
        ([2**32, 2**32], op("Relu", X)),
        ([1], op("Add", X, TensorProto(data_type=TensorProto.FLOAT, dims=[2**35]))),
        ([1], op("Expand", X, [2**20, 2**20])),
        ([2**20, 1], op("MatMul", X, op("Transpose", X))),
    ],
    ids=["input", "constant", "expand", "matmul"],
)
def test_elements(shape, term, tools):
    assert "above the limit of 2^34 elements" in refusal(tools, build_untyped(shape, [term]))


def test_elements_that_follow_from_the_data(tools):
    model = tools.save(build_untyped(["N", 1], [op("Add", X, op("Transpose", X))]))
    line = tools.refuse("qopt-run", model, "--input", tools.save({X: noise(2**18, 1)}))
    assert "above the limit of 2^34 elements" in line


def test_memory(tools):
    model = tools.save(build_untyped([1], [op("Expand", X, [2**33])]))
    done = subprocess.run(
        [BIN / "qopt-run", model, "--input", tools.save({X: noise(1)}), "--threads=1"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**33, 2**33)),
        check=False,
    )
    assert (done.returncode, done.stderr) == (1, "qopt-run: error: out of memory\n")


def test_nodes(tools):
    model = build_untyped([2], [op("Relu", X)])
    # Messages that are written one after another are merged.
    nodes = type(model)(graph={"node": [{}]}).SerializeToString() * 500_000
    (path := tools.path(".onnx")).write_bytes(model.SerializeToString() + nodes)
    assert "more nodes than the limit of 500000" in refusal(tools, path)


def test_nodes_after_inlining(tools):
    assert "more nodes than the limit of 500000" in refusal(tools, function_tower(60, 2))


def test_nested_functions(tools):
    assert "qnn.neg" in tools.translate(function_tower(64, 1))
    assert "deeper than the limit of 64" in refusal(tools, function_tower(65, 1))


@pytest.mark.parametrize("command", [["qopt"], ["qopt-run"], ["qopt-translate", "--export-onnx"]])
@pytest.mark.parametrize("opening", ["[", "{a = ", "tuple<", "("])
def test_nested_brackets(command, opening, tools):
    path = tools.save(f"module attributes {{qnn.a = {opening * 100_000}")
    assert "nests brackets deeper than the limit of 64" in tools.refuse(*command, path)


def test_brackets_in_names_and_comments_do_not_nest(tools):
    brackets = "[" * 100
    text = tools.translate(build_untyped([2], [op("Neg", X, name=f'"{brackets}')]))
    assert tools.run(f"// {brackets}\n{text}", {X: noise(2)})
