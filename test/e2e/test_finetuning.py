"""qopt-quantize --finetune."""

import subprocess
import time

import numpy as np
import pytest
from onnx_terms import X, build_model, build_untyped, noise, op
from small_networks import encoder, residual_network, sentences
from support import BIN, DIGITS, TARGETS, assert_equal, oracle, sqnr

import qopt

W4A4 = "--weight-bits=4", "--activation-bits=4"
# So few bits that a brief run gains more than the noise of its measurement.
W3A4 = "--weight-bits=3", "--activation-bits=4"
BRIEF = "--finetune=lsq", "--finetune-steps=100"
NETWORK = residual_network()
IMAGES = np.random.default_rng(5).normal(size=(96, 3, 8, 8)).astype(np.float32)
SEEN, FRESH = {X: IMAGES[:64]}, {X: IMAGES[64:]}
CLASSIFIER = DIGITS / "digits.onnx", DIGITS / "calibration.npz"
UNSEEN_DIGITS = np.load(DIGITS / "test.npz")["image"][:200]


def finetune(tools, *flags, **options):
    return tools.quantize(NETWORK, SEEN, *W3A4, *BRIEF, *flags, **options)


def list_scales(report):
    return [tensor["scale"] for tensor in report["tensors"] if tensor["op"] == "quantize"]


@pytest.mark.parametrize("method", ["ste", "lsq", "tqt"])
def test_each_method_gains_on_samples_that_it_has_not_seen(tools, method):
    fresh = {"image": UNSEEN_DIGITS}
    rows = [oracle(CLASSIFIER[0], {"image": image[None]}) for image in UNSEEN_DIGITS]
    expected = {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}
    plain, _ = tools.quantize(*CLASSIFIER, *W4A4)
    tuned, report = tools.quantize(*CLASSIFIER, *W4A4, f"--finetune={method}")
    assert sqnr(tools.run(tuned, fresh), expected) > sqnr(tools.run(plain, fresh), expected) + 3
    outcome = report["finetuning"]
    assert outcome["kept"] and outcome["sqnr_db_after"] > outcome["sqnr_db_before"] + 1
    assert report["held_out"] and report["outputs"][0]["sqnr_db"] == outcome["sqnr_db_after"]
    assert report["int8_mac_fraction"] == 1


def test_the_result_runs_everywhere(tools):
    path, report = finetune(tools)
    assert report["finetuning"]["kept"]
    expected = tools.run(path, FRESH, "--target=llvm")
    for target in TARGETS:
        assert sqnr(tools.run(path, FRESH, f"--target={target}"), expected) > 30
    assert sqnr(oracle(finetune(tools, suffix=".onnx")[0], FRESH), expected) > 25
    assert sqnr(tools.run(finetune(tools, "--integer-only")[0], FRESH), expected) > 25


def test_a_transformer_learns(tools):
    model, flags = encoder(), ("--weight-bits=3", "--finetune=lsq", "--finetune-steps=300")
    path, report = tools.quantize(model, sentences(64, 12), *flags)
    outcome, fresh = report["finetuning"], sentences(8, 20)
    assert outcome["kept"] and outcome["sqnr_db_after"] > outcome["sqnr_db_before"]
    assert sqnr(tools.run(path, fresh), oracle(model, fresh)) > 10


# Of low rank, so that there is much to learn.
ROWS = noise(128, 3) @ noise(3, 16)


def two_layers(gain=1.0):
    hidden = op("Relu", op("MatMul", X, noise(16, 24)))
    return op("MatMul", hidden, noise(24, 8) * np.float32(gain))


def train(tools, term, *flags, rows=ROWS):
    model = build_untyped(["batch", 16], [term])
    return tools.quantize(model, {X: rows}, "--weight-bits=2", *BRIEF, *flags)[1]["finetuning"]


def test_a_norm_of_zero_does_not_stop_it(tools):
    rows = np.concatenate([np.zeros_like(ROWS[:1]), ROWS[1:]])
    assert train(tools, op("ReduceL2", two_layers(), [1]), rows=rows)["improved_blocks"] == 1


def test_steps_with_infinite_gradients_are_skipped(tools):
    roots = op("Pow", op("Abs", two_layers()), 0.9)
    model = tools.save(build_model([1, 16], [roots]))
    rows = tools.save({X: np.concatenate([np.zeros_like(ROWS[:1]), ROWS[1:]])})
    flags = "--calibration", rows, "-o", tools.path(".mlir"), "--weight-bits=2", "--finetune=lsq"
    done = tools.call("qopt-quantize", model, *flags)
    assert "gradients were not finite" in done.stderr
    assert "1 of 1 blocks improved" in done.stdout + done.stderr


def test_the_floats_before_an_index_learn(tools):
    assert train(tools, op("ArgMax", two_layers(), axis=1))["improved_blocks"] == 1


@pytest.mark.parametrize("method", ["ste", "lsq"])
def test_tiny_weights_learn_as_others_do(tools, method):
    usual, tiny = (train(tools, two_layers(gain), f"--finetune={method}") for gain in (1, 2**-24))
    assert tiny["kept"]
    assert tiny["sqnr_db_after"] == pytest.approx(usual["sqnr_db_after"], abs=1)


def test_only_the_outer_layers_keep_8_bits(tools):
    def list_widths(*flags):
        path, report = finetune(tools, *flags, suffix=".mlir")
        layers = [line for line in path.read_text().splitlines() if "= qnn.conv" in line]
        return ["u8:" in line or "i8:" in line for line in layers], report["finetuning"]

    widths, outcome = list_widths()
    assert widths == [True, False, False, False, False] and outcome["outer_activations_in_8_bits"]
    widths, _ = list_widths(tools.configure(f'[[rules]]\ntensors = ["{X}"]\nactivation_bits = 4'))
    assert not any(widths)


def test_a_model_that_does_worse_on_held_out_samples_is_discarded(tools):
    """The labels are the untrained model's answers, so any other answer counts as a loss."""
    # Blends of two digits, whose answers change easily.
    unseen = tools.save({"image": (UNSEEN_DIGITS + UNSEEN_DIGITS[::-1]) / 2})
    flags = "--weight-bits=2", "--validation", unseen
    plain = tools.run(tools.quantize(*CLASSIFIER, *flags)[0], unseen)
    np.save(labels := tools.path(".npy"), next(iter(plain.values())).argmax(axis=1))
    tuned, report = tools.quantize(*CLASSIFIER, *flags, "--labels", labels, *BRIEF)
    assert not report["finetuning"]["kept"] and report["finetuning"]["improved_blocks"] > 0
    assert_equal(tools.run(tuned, unseen), plain)


def test_the_seed_decides_the_result(tools):
    first, again, other = (finetune(tools, f"--seed={seed}")[0] for seed in (1, 1, 2))
    assert first.read_bytes() == again.read_bytes() != other.read_bytes()


def test_scales_can_be_powers_of_two(tools):
    _, report = tools.quantize(NETWORK, SEEN, *W4A4, "--finetune=tqt", "--power-of-two")
    exponents = np.log2(np.hstack([tensor["scale"] for tensor in report["tensors"]]))
    assert exponents.size > 10 and np.all(exponents == np.round(exponents))


def test_frozen_activations_keep_their_scales(tools):
    short = list_scales(finetune(tools, "--freeze-activations")[1])
    assert short == list_scales(finetune(tools, "--freeze-activations", "--seed=1")[1])
    assert short != list_scales(finetune(tools)[1])


@pytest.mark.parametrize(("method", "state"), [("ste", "above"), ("lsq", "step")])
def test_a_killed_run_resumes_to_the_same_model(tools, method, state):
    checkpoint, output = tools.path(".npz"), tools.path(".mlirbc")
    model, data = tools.save(NETWORK), tools.save(SEEN)
    flags = *W4A4, f"--finetune={method}", "--threads=1"
    command = BIN / "qopt-quantize", model, "--calibration", data, "-o", output, *flags
    with subprocess.Popen([*command, "--checkpoint", checkpoint]) as process:
        while process.poll() is None and not checkpoint.exists():
            time.sleep(0.001)
        process.kill()
    names = {f"{X}/{state}", f"stage1_0/{state}", "logits_0/weights", "logits_0/bias"}
    assert names <= set(np.load(checkpoint))
    resumed, report = tools.quantize(model, data, *flags, "--checkpoint", checkpoint)
    assert report["finetuning"]["resumed_blocks"] > 0
    assert resumed.read_bytes() == tools.quantize(model, data, *flags)[0].read_bytes()


def test_a_checkpoint_serves_only_its_own_run(tools):
    finetune(tools, "--checkpoint", checkpoint := tools.path(".npz"))
    kept = checkpoint.read_bytes()
    command = "qopt-quantize", tools.save(NETWORK), "-o", tools.path(".mlir"), *W3A4, *BRIEF
    for data, flags in (SEEN, ["--seed=1"]), (FRESH, []):
        flags = "--calibration", tools.save(data), "--checkpoint", checkpoint, *flags
        assert "other samples or other options" in tools.refuse(*command, *flags)
    assert checkpoint.read_bytes() == kept
    checkpoint.write_bytes(kept[:100])
    assert "cannot resume from" in tools.refuse(*command, *flags)
    data = tools.save(SEEN)
    assert data.name in tools.refuse(*command, "--calibration", data, "--checkpoint", data)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--finetune=lsq", "--power-of-two"], "needs --finetune tqt"),
        (["--seed=1"], "need --finetune"),
        (["--finetune=adam"], "adam"),
        (["--finetune=lsq", "--activation-bits=12"], "up to 8 bits"),
    ],
)
def test_a_wrong_request_is_refused(tools, flags, cause):
    files = tools.save(NETWORK), "--calibration", tools.save(SEEN), "-o", tools.path(".mlir")
    assert cause in tools.refuse("qopt-quantize", *files, *flags)


def test_python_gives_what_the_command_gives(tools):
    options = {"weight_bits": 3, "activation_bits": 4, "finetune": "lsq", "finetune_steps": 100}
    qopt.quantize(tools.save(NETWORK), tools.save(SEEN), **options).save(
        path := tools.path(".mlir")
    )
    assert_equal(tools.run(path, FRESH), tools.run(finetune(tools)[0], FRESH))
