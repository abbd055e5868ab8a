"""Float layers on every instruction set: their epilogues, and NaN."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from onnx_terms import X, build_model, noise, op
from processors import limit_to
from support import TARGETS, assert_close, oracle

from gpu import fit_tf32

ISAS = ["SSE41", "AVX", "AVX2", "ALL"]


@pytest.mark.parametrize("isa", ISAS)
def test_residual_sums_of_any_width(tools, isa):
    terms = []
    for channels in (3, 6, 8, 13):
        skip = op("Conv", X, noise(channels, 2, 1, 1))
        for groups, window in ((channels, 3), (1, 3), (1, 1)):
            weights = noise(channels, channels // groups, window, window)
            conv = op("Conv", skip, weights, noise(channels), group=groups, pads=[window // 2] * 4)
            total = op("Add", conv, skip)
            terms.append(op("Clip", total, -1.0, 2.0) if channels % 2 else total)
    model, data = build_model([2, 2, 7, 9], terms), {X: noise(2, 2, 7, 9)}
    got = tools.run(model, data, env=limit_to(isa))
    assert_close(got, oracle(model, data), atol=1e-4)


@pytest.mark.parametrize(
    ("target", "isa"), [*((target, "ALL") for target in TARGETS), ("onednn", "SSE41")]
)
def test_nan_passes_through_layers(tools, target, isa):
    shape = [1, 8, 48, 48]

    def results(seed):
        yield op("Conv", X, noise(8, 8, 1, 1) + seed, noise(8))
        yield op("Add", op("Conv", X, noise(8, 1, 3, 3) + seed, group=8, pads=[1] * 4), X)
        yield op("MatMul", X, noise(48, 5) + seed)

    terms = [op("Relu", each) for each in results(0)]
    terms += [op("Clip", each, 0.0, 6.0) for each in results(0.1)]
    terms += [op("Min", each, 0.5) for each in results(0.2)]
    for name in ("Sigmoid", "HardSigmoid", "Tanh", "Softplus", "Erf", "LeakyRelu", "Softmax"):
        terms.append(op(name, X))
    terms += [op("ReduceMax", X, [3]), op("ReduceMin", X, [1]), op("Max", X, 0.0)]
    x = noise(*shape)
    x[0, 3, 20, 7] = x[0, 7, 47, 47] = np.nan
    model, data = fit_tf32(build_model(shape, terms), {X: x})
    x = data[X]
    names = [output.name for output in model.graph.output]
    with np.errstate(invalid="ignore"):
        expected = dict(zip(names, ReferenceEvaluator(model).run(None, {X: x}), strict=True))
    assert all(np.isnan(each).any() for each in expected.values())
    got = tools.run(model, {X: x}, "--target", target, env=limit_to(isa))
    assert_close(got, expected, atol=1e-4)
