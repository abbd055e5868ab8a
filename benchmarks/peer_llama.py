"""llama.cpp's Q4_0, for a model of the Llama family."""

import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from measure import call


def count_rotated_heads(name: str, config: Any) -> int:
    if "q_proj" in name:
        return int(config.num_attention_heads)
    return int(config.num_key_value_heads) if "k_proj" in name else 0


def reorder(weights: Any, heads: int, to_pairs: bool) -> Any:
    """llama.cpp rotates neighbours in a head, and transformers its two halves."""
    if heads == 0:
        return weights
    rows, columns = weights.shape
    parts = (2, rows // heads // 2) if to_pairs else (rows // heads // 2, 2)
    return weights.reshape(heads, *parts, columns).swapaxes(1, 2).reshape(rows, columns)


def list_weights(network: Any) -> dict[str, tuple[Any, int]]:
    """By their names in GGUF: each parameter, and its number of rotated heads."""
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, network.config.num_hidden_layers)
    return {
        names.get_name(name, [".weight"]): (value, count_rotated_heads(name, network.config))
        for name, value in network.named_parameters()
    }


def quantize(network: Any, path: Path) -> None:
    """Then `network` has the rounded weights too. The file has no tokenizer."""
    config, exact = network.config, path.with_suffix(".f32.gguf")
    writer = gguf.GGUFWriter(exact, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    weights = list_weights(network)
    for name, (value, heads) in weights.items():
        writer.add_tensor(name, reorder(value.detach().numpy(), heads, to_pairs=True))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    call("llama-quantize", exact, path, "Q4_0")
    exact.unlink()
    for tensor in gguf.GGUFReader(path).tensors:
        value, heads = weights[tensor.name]
        rounded = gguf.dequantize(tensor.data, tensor.tensor_type)
        np.copyto(value.detach().numpy(), reorder(rounded, heads, to_pairs=False))


def measure_rates(path: Path, threads: int, prompt: int, generated: int) -> tuple[float, float]:
    """Tokens a second, of the prompt and of those after it."""

    def bench(*flags: object) -> float:
        (result,) = json.loads(call("llama-bench", "-m", path, "-t", threads, "-o", "json", *flags))
        return float(result["avg_ts"])

    return bench("-p", prompt, "-n", 0, "-r", 1), bench(
        "-p", 0, "-d", prompt, "-n", generated, "-r", 1
    )
