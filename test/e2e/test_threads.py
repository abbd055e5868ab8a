"""Results are whole, however few threads OpenMP grants."""

import ctypes

import numpy as np
import pytest
from onnx_terms import X, build_model, noise, op
from processors import limit_to
from support import assert_close, assert_equal, oracle
from test_c_api import OK, api, create, load, run

SHAPE = [6, 16, 24, 24]
DATA = {X: noise(*SHAPE)}
SETTINGS = [
    {"OMP_THREAD_LIMIT": "1"},
    {"OMP_THREAD_LIMIT": "3"},
    {"OMP_DYNAMIC": "true"},
    {"OMP_MAX_ACTIVE_LEVELS": "0"},
]


def layers():
    """A convolution, a product of two activations and a dense layer."""
    image = op("Relu", op("Conv", X, noise(32, 16, 3, 3) / 12, noise(32), pads=[1] * 4))
    return build_model(SHAPE, [op("MatMul", op("MatMul", image, image), noise(24, 40) / 24)])


@pytest.mark.parametrize("setting", SETTINGS, ids=str)
def test_float_layers(tools, setting):
    got = tools.run(layers(), DATA, "--threads=24", env=setting)
    assert_close(got, oracle(layers(), DATA), atol=1e-3)


def test_calibration(tools):
    source, data = tools.save(layers()), tools.save(DATA)

    def quantize(threads, env):
        flags = "--calibration", data, "--threads", threads
        tools.call("qopt-quantize", source, *flags, "-o", path := tools.path(".mlirbc"), env=env)
        return path

    assert quantize(4, SETTINGS[0]).read_bytes() == quantize(1, {}).read_bytes()


@pytest.mark.parametrize("isa", ["SSE41", "AVX512_CORE"])
def test_int8_layers(tools, isa):
    limit = limit_to(isa)
    model, _ = tools.quantize(layers(), DATA, default_goal=True)
    expected = tools.run(model, DATA, "--threads=1", env=limit)
    assert_equal(tools.run(model, DATA, "--threads=8", env=limit | SETTINGS[1]), expected)


def test_the_benchmark_reports_the_threads_that_it_got(tools):
    flags = "--input", tools.save(DATA), "--benchmark=1", "--threads=5"
    done = tools.call("qopt-run", tools.save(layers()), *flags, env=SETTINGS[1])
    assert "threads: 3" in done.stdout + done.stderr


@pytest.mark.parametrize("made_inside", [False, True])
def test_a_caller_within_a_parallel_region(tools, made_inside):
    (expected,) = oracle(layers(), DATA).values()
    model = load(tools.compile(layers()))
    contexts, results = {}, []

    def infer(member):
        if member not in contexts:
            contexts[member] = create(model, threads=3)
        result = np.zeros_like(expected)
        results.append((run(contexts[member], [DATA[X]], [result]), result))

    # The runtime's own OpenMP, found through its dependencies.
    body = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: infer(api.omp_get_thread_num()))
    if not made_inside:
        contexts.update({member: create(model, threads=3) for member in (0, 1)})
    for _ in range(2):
        api.GOMP_parallel(body, None, 2, 0)
        infer(0)
    assert len(results) == 6
    for status, result in results:
        assert status == OK
        np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-3)
    for context in contexts.values():
        api.qopt_context_free(context)
    api.qopt_model_free(model)


def test_the_callers_settings_return(tools):
    (result,) = oracle(layers(), DATA).values()
    model = load(tools.compile(layers()))
    before = api.omp_get_max_threads(), api.omp_get_dynamic()
    api.omp_set_num_threads(7)
    api.omp_set_dynamic(1)
    try:
        context = create(model, threads=2)
        assert run(context, [DATA[X]], [result]) == OK
        assert (api.omp_get_max_threads(), api.omp_get_dynamic()) == (7, 1)
    finally:
        api.omp_set_num_threads(before[0])
        api.omp_set_dynamic(before[1])
    api.qopt_context_free(context)
    api.qopt_model_free(model)
