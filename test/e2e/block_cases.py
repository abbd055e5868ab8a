"""The operators of language models that ONNX Runtime defines."""

import ml_dtypes
import numpy as np
from further_cases import TOKENS, fused, integers
from onnx_terms import X, noise, op, results


def make_blocks(rows, columns, bits, size, has_zero_points):
    """The inputs of MatMulNBits after its first."""
    blocks = -(-columns // size)
    values = integers(0, 256, rows, blocks, size * bits // 8).astype(np.uint8)
    points = integers(0, 256, rows, -(-blocks * bits // 8)).astype(np.uint8)
    return [values, noise(rows, blocks) / 2**bits, *([points] if has_zero_points else [])]


def multiply(x, rows, columns, bits=4, size=32, has_zero_points=True):
    blocks = make_blocks(rows, columns, bits, size, has_zero_points)
    return fused("MatMulNBits", x, *blocks, K=columns, N=rows, bits=bits, block_size=size)


def pick(bits, has_zero_points):
    values, *rest = make_blocks(21, 128, bits, 32, has_zero_points)
    rows = values.reshape(21, -1)
    return fused("GatherBlockQuantized", rows, TOKENS, *rest, bits=bits, block_size=32)


NIBBLES = integers(-8, 8, 21, 40).astype(ml_dtypes.int4)
EMBEDDINGS = [
    *(pick(bits, has_zero_points) for bits in (4, 8) for has_zero_points in (False, True)),
    fused("GatherBlockQuantized", NIBBLES, TOKENS, noise(21, 3), block_size=16),
    op("Gather", op("DequantizeLinear", NIBBLES, noise(21, 2), block_size=32), TOKENS),
]


def project(width):
    return op("MatMul", X, noise(6, width) / 2)


def attend(*inputs, past=0, lasts=None, **attributes):
    """For the batch of 2, and with 4 heads of 16 in 2 groups."""
    batch = 1 if past else 2
    parts = [op("Slice", project(width), [0], [batch]) for width in (64, 32)]
    entries = [noise(batch, 2, past, 16), np.flip(noise(batch, 2, past, 16))]
    lasts = np.array(lasts or [past + 4] * batch, np.int32)
    return fused(
        "GroupQueryAttention", *parts, op("Neg", parts[1]), *(entries if past else [None, None]),
        lasts, np.int32(past + 5), *inputs, num_heads=4, kv_num_heads=2, outputs=3, **attributes,
    )  # fmt: skip


TURNS = np.cos(noise(12, 8)), np.sin(noise(12, 8))
ATTENTION = [
    *results(attend()),
    *results(attend(*TURNS, past=3, do_rotary=1, scale=0.4)),
    attend(*TURNS, do_rotary=1, rotary_interleaved=1, softcap=2.0),
    attend(past=4, local_window_size=3),
    fused("RotaryEmbedding", project(32), integers(0, 12, 2, 5), *TURNS),
    fused("RotaryEmbedding", project(48), [3], *TURNS, num_heads=2, rotary_embedding_dim=16),
    fused("RotaryEmbedding", project(16), [0], *TURNS, interleaved=1),
]
