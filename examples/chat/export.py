"""Exports a causal language model from Hugging Face to ONNX, with samples cut from a text.

Needs PyTorch, transformers and onnxscript.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

SAMPLE_TOKENS, MOST_SAMPLES = 128, 32


class Decoder(torch.nn.Module):  # type: ignore[misc]
    """Takes and returns the cache as plain tensors."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.network = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        layers = self.network(torch.zeros((1, 1), dtype=torch.int64)).past_key_values.layers
        self.cache_names = [f"{i}.{part}" for i in range(len(layers)) for part in ("key", "value")]
        self.heads, self.head_width = layers[0].keys.shape[1::2]

    def forward(self, tokens: Any, mask: Any, positions: Any, past: list[Any]) -> list[Any]:
        cache = DynamicCache()
        for layer, pair in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(*pair, layer)
        logits = self.network(
            tokens, attention_mask=mask, position_ids=positions, past_key_values=cache
        ).logits
        return [logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))]

    def make_inputs(self, tokens: Any, past: int = 0) -> dict[str, Any]:
        total = past + len(tokens)
        entries = (1, self.heads, past, self.head_width)
        return {
            "input_ids": np.array([tokens], np.int64),
            "attention_mask": np.ones((1, total), np.int64),
            "position_ids": np.arange(past, total)[None],
        } | {f"past_key_values.{name}": np.zeros(entries, np.float32) for name in self.cache_names}


def save_model(decoder: Decoder, path: Path) -> None:
    example = decoder.make_inputs([0, 1, 2], past=4)
    tokens, mask, positions, *past = map(torch.tensor, example.values())
    torch.onnx.export(
        decoder.eval(),
        (tokens, mask, positions, past),
        path,
        input_names=list(example),
        output_names=["logits", *(f"present.{name}" for name in decoder.cache_names)],
        dynamic_shapes=({1: "sequence"}, {1: "total"}, {1: "sequence"}, [{2: "past"}] * len(past)),
        verbose=False,
    )


def cut_text(name: str, text: str) -> Any:
    """Rows of tokens."""
    tokens = AutoTokenizer.from_pretrained(name)(text, verbose=False)["input_ids"]
    return np.reshape(tokens[: len(tokens) // SAMPLE_TOKENS * SAMPLE_TOKENS], (-1, SAMPLE_TOKENS))


def save_samples(decoder: Decoder, rows: Any, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for index, tokens in enumerate(rows):
        np.savez(folder / f"{index:03}.npz", **decoder.make_inputs(tokens))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="about 4,000 tokens like those that it will read")
    parser.add_argument("folder", type=Path, help="gets model.onnx and samples/")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    given = parser.parse_args()
    decoder = Decoder(given.model)
    rows = cut_text(given.model, given.text.read_text())
    save_samples(decoder, rows[:MOST_SAMPLES], given.folder / "samples")
    save_model(decoder, given.folder / "model.onnx")


if __name__ == "__main__":
    main()
