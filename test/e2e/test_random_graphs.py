"""Properties of the float rewrites and of the quantizer, on random graphs."""

import re

import numpy as np
import pytest
from onnx_terms import X
from random_graphs import random_case, random_model
from support import SEEDS, TARGETS, assert_close, assert_close_in_tf32, oracle, sqnr

# For each rewrite: its flags, and what it leaves less of.
REWRITES = {
    "fold-batch-norm": (["--qopt-fold-batch-norm"], r"qnn\.batch_norm"),
    "separate-bias": (["--qopt-separate-bias"], r"qnn\.(conv|dense) %\w+, %\w+, %"),
    "separate-pad": (["--qopt-separate-pad"], r"qnn\.(conv|\w+_pool) .* pads "),
    "slice-channel": (["--qopt-separate-bias", "--qopt-slice-channel=step=2"], None),
    "fuse-constant": (["--qopt-fuse-constant"], r"= qnn\.(?!constant)"),
    "layout": (["--qopt-layout"], r"channels_first"),
    "prepare": (["--qopt-prepare"], r"channels_first|qnn\.batch_norm"),
}


def has_fired(rewrite, before, after):
    _, removed = REWRITES[rewrite]
    if removed is None:
        return "own_scale" in after
    return len(re.findall(removed, after)) < len(re.findall(removed, before))


def assert_equivalent(tools, ir, model, x, target):
    got = tools.run(ir, {X: x}, "--target", target)
    if target == "cuda":
        assert_close_in_tf32(got, oracle(model, {X: x}))
    else:
        assert_close(got, oracle(model, {X: x}), rtol=1e-3, atol=2e-4)


@pytest.mark.parametrize("rewrite", REWRITES)
def test_rewrite_keeps_the_results(tools, rewrite):
    fired = []
    for seed in SEEDS[::2]:
        model, batches = random_model(seed * len(REWRITES) + list(REWRITES).index(rewrite))
        before = tools.translate(model)
        after = tools.opt(before, *REWRITES[rewrite][0])
        fired.append(has_fired(rewrite, before, after))
        assert_equivalent(tools, after, model, batches[0], "onednn")
    assert np.mean(fired) > 0.5


@pytest.mark.parametrize("seed", SEEDS)
def test_rewrites_in_any_order_keep_the_results(tools, seed):
    model, batches = random_model(seed)
    others = [["--canonicalize"], ["--cse"]]
    steps = [flags[-1:] for name, (flags, _) in REWRITES.items() if name != "prepare"] + others
    order = np.random.default_rng(seed).permutation(2 * len(steps)) % len(steps)
    before = tools.translate(model)
    after = tools.opt(before, *[flag for index in order for flag in steps[index]])
    assert has_fired("layout", before, after)
    assert_equivalent(tools, after, model, batches[0], TARGETS[seed % len(TARGETS)])


@pytest.mark.parametrize("seed", SEEDS)
def test_quantized_graph_is_close_to_float_on_both_targets(tools, seed):
    model, samples, expected = random_case(seed)
    data = tools.save(samples)
    flags = [[], [], ["--full-range-weights"], ["--slice-step=4"], []][seed % 5]
    quantized, report = tools.quantize(model, data, *flags)
    assert report["int8_layers"] > 0

    results = {target: tools.run(quantized, data, "--target", target) for target in TARGETS}
    for got in results.values():
        assert sqnr(got, expected) > 20
        assert sqnr(got, results["llvm"]) > 30
