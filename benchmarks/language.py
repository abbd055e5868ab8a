"""Compares 4-bit language models: qopt's, ONNX Runtime's, and llama.cpp's Q4_0."""

import argparse
import logging
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
import torch
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

import peer_llama
from in_process import qopt
from models import ROOT
from progress import announce
from report import table

sys.path.insert(0, str(ROOT / "examples/chat"))

import export

Feed = dict[str, Any]
Rates = tuple[float, float]
GENERATED, ROUNDS, JUDGED_ROWS = 64, 3, 8


def open_session(path: Path, threads: int) -> Callable[[Feed], Feed]:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    session = ort.InferenceSession(path, options)
    names = [output.name for output in session.get_outputs()]
    return lambda feed: dict(zip(names, session.run(None, feed), strict=True))


def quantize_in_ort(source: Path, target: Path) -> None:
    """Its quantizer needs the transpose of the tied head folded first."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(target)
    ort.InferenceSession(source, options, disabled_optimizers=["MatMulAddFusion"])
    quantizer = MatMulNBitsQuantizer(
        onnx.load(target),
        block_size=32,
        is_symmetric=True,
        accuracy_level=4,
        op_types_to_quantize=("MatMul", "Gather"),
    )
    quantizer.process()
    onnx.save(quantizer.model.model, target)


def time_tokens(first: Callable[[], Feed], step: Callable[[Feed], Feed]) -> Rates:
    # The threads of the runtime before may still be spinning.
    time.sleep(0.5)
    start = time.perf_counter()
    outputs = first()
    middle = time.perf_counter()
    for _ in range(GENERATED):
        outputs = step(outputs)
    return export.SAMPLE_TOKENS / (middle - start), GENERATED / (time.perf_counter() - middle)


def time_by_hand(run: Callable[[Feed], Feed], prompt: Feed) -> Rates:
    def step(outputs: Feed) -> Feed:
        past = outputs["present.0.key"].shape[2]
        return run(
            {
                "input_ids": outputs.pop("logits")[:, -1:].argmax(-1),
                "attention_mask": np.ones((1, past + 1), np.int64),
                "position_ids": np.array([[past]]),
                **{name.replace("present", "past_key_values"): x for name, x in outputs.items()},
            }
        )

    return time_tokens(partial(run, prompt), step)


def time_with_state(state: qopt.State, prompt: Feed) -> Rates:
    state.reset()
    return time_tokens(
        partial(state, prompt["input_ids"]), lambda last: state(last["logits"][:, -1:].argmax(-1))
    )


def find_logits(network: Any, rows: Any) -> Any:
    with torch.no_grad():
        return network(torch.tensor(rows)).logits.numpy()


def find_divergence(exact: Any, logits: Any) -> float:
    p, q = (torch.tensor(x).log_softmax(-1) for x in (exact, logits))
    return float((p.exp() * (p - q)).sum(-1).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="at least 5,200 tokens; the last are judged on")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    folder = ROOT / "build-benchmarks/language" / Path(given.model).name
    decoder = export.Decoder(given.model)
    rows = export.cut_text(given.model, given.text.read_text())
    export.save_samples(decoder, rows[: export.MOST_SAMPLES], folder / "samples")
    if not (source := folder / "model.onnx").exists():
        export.save_model(decoder, source)
    feeds = [decoder.make_inputs(tokens) for tokens in rows[-JUDGED_ROWS:]]
    exact = find_logits(decoder.network, rows[-JUDGED_ROWS:])

    announce("quantizing")
    four, eight, exported = (folder / name for name in ("4.mlirbc", "8.mlirbc", "4.onnx"))
    theirs, llama = folder / "ort.onnx", folder / "q4_0.gguf"
    qopt.quantize(source, folder / "samples", weight_bits=4).save(four)
    qopt.quantize(source, folder / "samples").save(eight)
    qopt.load(four).save(exported)
    quantize_in_ort(source, theirs)
    peer_llama.quantize(decoder.network, llama)
    files = {
        "qopt, 4 bits": four,
        "qopt, 4 bits, cache fed back by hand": four,
        "qopt, 8 bits": eight,
        "qopt's 4-bit export in ONNX Runtime": exported,
        "ONNX Runtime, 4 bits": theirs,
        "llama.cpp, Q4_0": llama,
    }
    divergences = {llama: find_divergence(exact, find_logits(decoder.network, rows[-JUDGED_ROWS:]))}

    def prepare(name: str, path: Path, threads: int) -> Callable[[], Rates]:
        if path == llama:
            return partial(peer_llama.measure_rates, path, threads, export.SAMPLE_TOKENS, GENERATED)
        compiled = qopt.load(path).compile(threads=threads) if path in (four, eight) else None
        run = compiled or open_session(path, threads)
        if path not in divergences:
            logits = np.concatenate([run(feed)["logits"] for feed in feeds])
            divergences[path] = find_divergence(exact, logits)
        timer = partial(time_by_hand, run, feeds[0])
        if compiled and "by hand" not in name:
            timer = partial(time_with_state, compiled.new_state(), feeds[0])
        timer()
        return timer

    cells: dict[str, list[str]] = {name: [] for name in files}
    for threads in 1, 2:
        announce(f"timing on {threads} threads")
        timers = [prepare(name, path, threads) for name, path in files.items()]
        rounds = [[timer() for timer in timers] for _ in range(ROUNDS)]
        for own, rates in zip(cells.values(), zip(*rounds, strict=True), strict=True):
            own += [f"{statistics.median(kind):.0f}" for kind in zip(*rates, strict=True)]
    header = [
        "",
        "KL",
        "Size",
        "Prompt",
        "Generation",
        "Prompt, 2 threads",
        "Generation, 2 threads",
    ]
    lines = [
        [name, f"{divergences[path]:.4f}", f"{path.stat().st_size / 1e6:.0f} MB", *cells[name]]
        for name, path in files.items()
    ]
    print(table(header, lines))


if __name__ == "__main__":
    main()
