"""Quantized ops compute what their descriptions say, on every target and instruction set."""

import math
import re
from functools import partial

import numpy as np
import pytest
from processors import AMX, ISAS, limit_to, list_int8_kernels
from quantized_ir import Function, Quant
from support import SEEDS, TARGETS

U8, U8_AT_ZERO = Quant("u8", 2**-5, 121), Quant("u8", 2**-6)
S8, S8_AT_ZERO = Quant("i8", 2**-5, -7), Quant("i8", 2**-5)
U8_RESULT, S8_RESULT = Quant("u8", 0.047, 99), Quant("i8", 0.053, 11)
SAME = {"pads": [1, 1, 1, 1]}

# The target, and the instruction set to use. A library for the oldest processor leaves every
# layer to oneDNN.
MACHINES = [(target, isa) for target in ("onednn", "library") for isa in (AMX, "AVX2")]
MACHINES += [("llvm", "ALL"), ("llvm", "AVX2"), ("onednn", "SSE41"), ("llvm", "SSE41")]
MACHINES += [
    (target, isa)
    for target in ("onednn", "library")
    for isa in ("AVX512_CORE_VNNI", "AVX512_CORE", "AVX2_VNNI")
]
GPU = ("cuda", "ALL")


def weights(f, *shape, limit=63, per_channel=True, values=None):
    """Scaled so that results spread over the 8-bit range."""
    scale = 1.5 / (limit * math.sqrt(math.prod(shape[1:])))
    scales = scale * f.rng.uniform(0.5, 1.5, shape[0])
    if values is None:
        values = f.rng.integers(-limit, limit + 1, shape)
    return f.constant(values, Quant("i8", scales, axis=0) if per_channel else Quant("i8", scale))


def conversions(f):
    ties = np.arange(-300, 300) / 2
    extremes = [np.inf, -np.inf, np.nan, 3e38, -3e38, 2**31, -(2**31), -0.0, 1e-40]
    x = f.argument(np.float32([*ties, *extremes, *f.rng.normal(0, 60, 391)]).reshape(-1, 4) / 4)
    u8 = f.argument(np.arange(256, dtype=np.uint8).reshape(-1, 4), Quant("u8", 0.25, 121))
    s8 = f.argument(np.arange(-128, 128, dtype=np.int8).reshape(-1, 4), Quant("i8", 0.3, -7))
    per_axis = Quant("i32", [1e-4, 2**-9, 3e-3, 1.0], axis=1)
    wide = [*f.rng.integers(-60000, 60000, 392), *[2**31 - 1] * 4, *[-(2**31)] * 4]
    s32 = f.argument(np.int32(wide).reshape(-1, 4), per_axis)
    types = {
        "u8, odd zero point": Quant("u8", 0.25, 3),
        "u8, twice the step": Quant("u8", 0.5, 77),
        "s8": Quant("i8", 0.1, -5),
        "s8 per axis": Quant("i8", [0.25, 0.5, 0.07, 3.0], axis=1),
        "4 bits": Quant("i8", 0.5, 1, narrowed=(-8, 7)),
        "16 bits": Quant("i16", 0.001, 9),
    }
    sources = {"u8": u8, "s8": s8, "s32": s32}
    return {
        **{f"quantize to {name}": f.quantize(x, quant) for name, quant in types.items()},
        **{f"dequantize {name}": f.dequantize(value) for name, value in sources.items()},
        **{
            f"requantize {source} to {name}": f.requantize(value, quant)
            for source, value in sources.items()
            for name, quant in types.items()
        },
    }


def layers(f):
    results = {}
    for name, quant in {"u8": U8, "u8 at 0": U8_AT_ZERO, "s8": S8, "s8 at 0": S8_AT_ZERO}.items():
        x = f.random((2, 7, 6, 16), quant)
        line, volume = f.random((2, 11, 5), quant), f.random((1, 4, 5, 3, 6), quant)
        rows = f.random((2, 3, 37), quant)
        uneven = {"strides": [2, 1], "dilations": [1, 2], "pads": [0, 1, 2, 2]}
        cases = {
            "padded": (x, weights(f, 20, 3, 3, 16), SAME),
            "uneven": (x, weights(f, 7, 3, 2, 16), uneven),
            "pointwise": (x, weights(f, 24, 1, 1, 16, per_channel=False), {"strides": [2, 2]}),
            "only padding": (x, weights(f, 8, 1, 1, 16), {"pads": [2, 0, 0, 1]}),
            "groups": (x, weights(f, 16, 3, 3, 8), {"groups": 2, **SAME}),
            "small groups": (x, weights(f, 24, 3, 3, 2), {"groups": 8, **SAME}),
            "depthwise": (x, weights(f, 16, 3, 3, 1), {"groups": 16, **SAME}),
            "multiplier": (x, weights(f, 32, 3, 2, 1), {"groups": 16, **uneven}),
            "1-D": (line, weights(f, 9, 4, 5), {"strides": [2], "pads": [3, 1]}),
            "3-D": (volume, weights(f, 10, 2, 3, 2, 6), {"pads": [1, 0, 1, 0, 2, 1]}),
            "dense": (rows, weights(f, 11, 37), {}),
        }
        for index, (case, (source, filters, geometry)) in enumerate(cases.items()):
            result = [U8_RESULT, S8_RESULT, None][(index + len(results) // len(cases)) % 3]
            bias = index % 4 != 1
            results[f"{case}, {name}"] = f.layer(source, filters, bias, result, **geometry)
    return results


def unusual_layers(f):
    x = f.random((1, 5, 5, 8), U8)
    column = f.random((1, 9, 1, 32), U8)
    asymmetric = f.constant(f.rng.integers(0, 256, (6, 3, 3, 8)), Quant("u8", 0.001, 130))

    def after_pad(fill):
        padded = f.pad(x, [0, 1, 0, 0], [0, 1, 2, 0], fill)
        return f.layer(padded, weights(f, 8, 3, 3, 8), result=U8_RESULT, **SAME)

    def conv(result):
        return f.layer(x, weights(f, 8, 3, 3, 8), result=result, **SAME)

    return {
        "weights with a zero point": f.layer(x, asymmetric, result=U8_RESULT, **SAME),
        "padded with the zero point": after_pad(U8.zero_point),
        "padded with another value": after_pad(0),
        "32 filters per channel": f.layer(
            x, weights(f, 256, 3, 3, 1), result=U8_RESULT, groups=8, strides=[2, 2], **SAME
        ),
        "17 channels and 32 filters per group": f.layer(
            f.random((1, 5, 18, 34), S8), weights(f, 64, 3, 3, 17), groups=2, **SAME
        ),
        "padded column": f.layer(
            f.random((2, 14, 16, 8), S8_AT_ZERO), weights(f, 8, 5, 1, 8), pads=[3, 0, 2, 0]
        ),
        "dilated volume": f.layer(
            f.random((1, 5, 9, 14, 32), U8),
            weights(f, 4, 5, 3, 3, 32),
            dilations=[1, 2, 2],
            pads=[0, 2, 0, 2, 2, 2],
        ),
        "taps that miss the input": f.layer(
            column, weights(f, 32, 3, 2, 32), result=U8_RESULT, dilations=[1, 2], **SAME
        ),
        "4-bit result": conv(Quant("i8", 0.7, 1, narrowed=(-8, 7))),
        "signed result that is never negative": conv(Quant("i8", 0.05, 3, narrowed=(0, 127))),
        "its relu": f.relu(conv(Quant("i8", 0.05, 3, narrowed=(0, 127)))),
        "16-bit result": conv(Quant("i16", 0.001, 5)),
        "result per channel": conv(Quant("i8", np.linspace(0.03, 0.1, 8), axis=3)),
        "relu u8": f.relu(conv(U8_RESULT)),
        "relu s8": f.relu(conv(S8_RESULT)),
        "clip u8": f.clip(conv(U8_RESULT), 120, 200),
        "clip s8": f.clip(conv(S8_RESULT), -50, -3),
        "relu, then clip": f.clip(f.relu(conv(U8_RESULT)), 0, 140),
    }


def full_range_weights(f):
    """Two of these products overflow the 16 bits in which x86 without VNNI adds them."""
    results = {}
    for name, quant in {"u8": U8_AT_ZERO, "offset u8": U8, "s8": S8}.items():
        x = f.random((1, 6, 5, 16), quant, low=quant.limits[1] - 40)
        odd = f.random((1, 6, 5, 3), quant, low=quant.limits[1] - 40)
        rows = f.random((3, 33), quant, low=quant.limits[1] - 40)

        def large(*shape):
            values = f.rng.choice([-128, -127, -110, 100, 126, 127], shape)
            return weights(f, *shape, limit=300, values=values)

        # Neighbours within a tap cancel, but a tap's last weight and the next one's first do not.
        across_taps = weights(
            f, 8, 3, 3, 3, limit=900, values=np.tile([127, -127, 127], (8, 3, 3, 1))
        )
        cases = {
            "padded": (x, large(16, 3, 3, 16), SAME),
            "pointwise": (x, large(20, 1, 1, 16), {}),
            "three channels": (odd, large(8, 3, 3, 3), SAME),
            "across taps": (odd, across_taps, SAME),
            "groups": (x, large(16, 3, 3, 8), {"groups": 2, **SAME}),
            "small groups": (x, large(24, 3, 3, 2), {"groups": 8}),
            "depthwise": (x, large(16, 3, 3, 1), {"groups": 16, **SAME}),
            "multiplier": (x, large(32, 3, 3, 1), {"groups": 16}),
            "dense": (rows, large(10, 33), {}),
        }
        for case, (source, filters, geometry) in cases.items():
            results[f"{case}, {name}"] = f.layer(source, filters, **geometry)
        results[f"relu, {name}"] = f.relu(f.layer(x, large(16, 3, 3, 16), result=S8_RESULT))
        total = f.add(f.layer(x, large(16, 3, 3, 16), **SAME), x, U8_RESULT)
        results[f"residual, {name}"] = f.relu(total)
    return results


def nearly_full_pairs(f):
    """With AVX2, two steps share 16 bits if the weights of each sign add up to 128 at most."""
    x = f.random((1, 4, 5, 64), U8_AT_ZERO, low=253)
    results = {}
    for sign in 1, -1:
        for name, choices in {"fit": [32], "overflow": [33], "mixed": [0, 31, 32, 33, 64]}.items():
            values = np.tile(sign * f.rng.choice(choices, 64), (19, 1, 1, 1))
            filters = weights(f, 19, 1, 1, 64, limit=300, values=values)
            results[f"{name}, {sign}"] = f.layer(x, filters, bias=False)
    return results


def residual_sums(f):
    shape = (2, 5, 6, 16)
    x = f.random(shape, U8)

    def conv(source=x, window=3, groups=1, result=None):
        filters = weights(f, 16, window, window, 16 // groups)
        return f.layer(source, filters, result=result, groups=groups, pads=[window // 2] * 4)

    def computed(quant):
        """Unlike an argument, this may be overwritten."""
        return f.requantize(f.random(shape, U8), quant)

    results = {}
    kinds = {"3x3": {}, "1x1": {"window": 1}, "depthwise": {"groups": 16}, "groups": {"groups": 8}}
    for name, residual in {"u8": U8, "u8 at 0": U8_AT_ZERO, "s8": S8}.items():
        for result in U8_RESULT, S8_RESULT:
            for kind, options in kinds.items():
                total = f.add(conv(**options), computed(residual), result)
                results[f"{kind} + {name} to {result.storage}"] = total

    kept, own_input, shared = computed(S8), computed(Quant("u8", 2**-4, 60)), computed(U8_RESULT)
    rows = f.random((5, 16), U8)
    return results | {
        "relu": f.relu(f.add(computed(U8_RESULT), conv(), U8_RESULT)),
        "clip": f.clip(f.add(conv(), computed(S8), S8_RESULT), -20, 70),
        "residual that is returned": f.add(conv(), kept, S8_RESULT),
        "that residual": kept,
        "residual that is an argument": f.add(conv(), f.random(shape, S8), U8_RESULT),
        "argument that is also the input": f.add(conv(), x, U8_RESULT),
        "residual that is also the input": f.add(conv(own_input), own_input, U8_RESULT),
        "first user": f.add(conv(), shared, U8_RESULT),
        "second user": f.add(conv(), shared, S8_RESULT),
        "two accumulators": f.add(conv(), conv(window=1), U8_RESULT),
        "broadcast residual": f.add(conv(), f.random((2, 1, 1, 16), U8), U8_RESULT),
        "difference": f.add(computed(S8), conv(), U8_RESULT, "sub"),
        "dense": f.add(f.layer(rows, weights(f, 16, 16)), rows, S8_RESULT),
    }


def winograd_layers(f):
    """With AVX2 and no VNNI, these go to qopt's own kernel."""
    results = {}
    shapes = [(1, 16, 16, 32), (3, 9, 11, 48), (1, 3, 97, 32), (1, 23, 21, 32)]
    paddings = [[1, 1, 1, 1], [0, 2, 1, 0], [1, 0, 1, 0], [0, 0, 0, 0]]
    for shape, pads, quant in zip(shapes, paddings, [U8, U8_AT_ZERO, S8, U8], strict=True):
        x = f.random(shape, quant)

        def conv(result, x=x, pads=pads):
            filters = weights(f, 48, 3, 3, x.data.shape[-1], limit=127)
            return f.layer(x, filters, result=result, pads=pads)

        for result, other in (U8_RESULT, S8), (S8_RESULT, U8):
            accumulator = conv(None)
            total = f.add(accumulator, f.random(accumulator.data.shape, other), result)
            results[f"{shape} to {result.storage}"] = conv(result)
            results[f"{shape} + {other.storage}"] = f.clip(f.relu(total), 0, 120)

    # Four times this accumulator nearly fills 32 bits.
    bright = f.random((1, 16, 16, 1024), U8_AT_ZERO, low=250)
    values = np.ones((16, 3, 3, 1024)) * np.linspace(-128, 127, 16).reshape(-1, 1, 1, 1)
    filters = weights(f, 16, 3, 3, 1024, limit=20000, values=values)
    return results | {"largest sums": f.layer(bright, filters, result=S8_RESULT, **SAME)}


def uneven_tiles(f):
    """AMX takes up to 16 pixels of a line, by 64 input channels, by 16 filters."""
    cases = {
        "odd number of strips": ((1, 1, 35, 64), (48, 1, 1, 64), {}),
        "strips that overlap": ((1, 3, 17, 40), (70, 3, 3, 40), SAME),
        "stem": ((1, 12, 39, 3), (16, 7, 7, 3), {"strides": [2, 2], "pads": [3] * 4}),
        "blocks that overlap": ((1, 1, 19, 131), (33, 1, 1, 131), {}),
        "panel beyond the cache": ((2, 7, 7, 130), (40, 3, 3, 130), SAME),
        "groups": ((1, 2, 21, 90), (72, 2, 2, 30), {"groups": 3, "dilations": [1, 2]}),
        "streamed": ((1, 130, 131, 64), (65, 1, 1, 64), {}),
        "joined lines, in pairs": ((2, 10, 6, 64), (32, 3, 3, 64), SAME),
        "joined lines, in fours": ((1, 9, 4, 64), (9, 3, 5, 64), {"pads": [1, 2, 1, 2]}),
        "joined lines of a volume": ((2, 3, 5, 6, 64), (20, 2, 2, 2, 64), {}),
        "joined samples": ((5, 9, 64), (20, 3, 64), {"strides": [3], "pads": [2, 1]}),
        "stacked in pairs": ((2, 11, 45, 3), (20, 5, 7, 3), {"strides": [2, 1]}),
        "stacked in threes": ((1, 14, 37, 1), (33, 8, 9, 1), {"strides": [3, 2], **SAME}),
        "stacked whole": ((2, 6, 19, 4), (16, 3, 4, 4), SAME),
        "stacked to join lines": ((2, 13, 10, 70), (130, 3, 3, 70), {"strides": [2, 2], **SAME}),
        "every second line": ((1, 14, 14, 200), (128, 1, 1, 200), {"strides": [2, 2]}),
        "stacked patches": ((1, 13, 61, 3), (24, 4, 4, 3), {"strides": [4, 4]}),
        "stacked short lines": ((1, 9, 13, 4), (24, 4, 4, 4), {"pads": [0, 1, 0, 1]}),
    }
    results = {}
    for name, (shape, filters, geometry) in cases.items():
        x, w = f.random(shape, U8), weights(f, *filters)
        y = results[name] = f.layer(x, w, result=S8_RESULT, **geometry)
        # This sum is made in place, so no pixel may be finished twice.
        residual = f.requantize(f.random(y.data.shape, U8), U8_AT_ZERO)
        results[f"{name}, summed"] = f.add(f.layer(x, w, **geometry), residual, U8_RESULT)
    # Lines that continue each other in the input, but not in the result.
    y = f.layer(f.random((2, 7, 5, 64), U8), weights(f, 24, 1, 1, 64), result=U8_RESULT)
    return results | {"between borders": f.pad(y, [0, 1, 2, 0], [0, 1, 1, 0], 7)}


# Rows, depth and columns that are large enough for AMX.
MATRIX_UNIT_SIZES = [(17, 64, 70), (35, 197, 64), (16, 67, 16), (33, 130, 33)]


def products(f, sizes=(*MATRIX_UNIT_SIZES, (5, 3, 19), (2, 9, 2))):
    """A transposed right side is packed from where it lies."""
    results = {}
    types = [(U8, U8), (U8_AT_ZERO, S8), (S8, S8_AT_ZERO)]
    for index, (rows, depth, columns) in enumerate(sizes):
        for turn in 0, 1:
            left, right = types[(index + turn) % 3]
            x = f.random((2, 3, rows, depth), left)
            y = (
                f.transpose(f.random((2, columns, 3, depth), right), [0, 2, 3, 1])
                if turn
                else f.random((2, 3, depth, columns), right)
            )
            results[f"{rows} x {depth} x {columns}, transposed: {turn}"] = f.matmul(x, y)
    return results


def large_pads(f):
    """Only the margins of these are filled."""
    x = f.relu(f.random((2, 31, 33, 20), S8))
    return {
        "around": f.max_pool(
            f.pad(f.relu(f.random(x.data.shape, U8)), [1, 2, 0, 0], [0, 1, 3, 0], 250), [2, 2]
        ),
        "channels": f.max_pool(
            f.pad(f.relu(f.random(x.data.shape, U8)), [0, 1, 0, 2], [0, 0, 0, 1], 250), [2, 2]
        ),
        "pool": f.max_pool(x, [3, 3], strides=[2, 2], **SAME),
    }


def random_layers(f):
    """oneDNN picks a kernel by shape, and each has its own code for zero points and sums."""

    def pick(*choices):
        return choices[f.rng.integers(len(choices))]

    def any_type(scale):
        storage, middle = pick(("u8", 128), ("u8", 128), ("i8", 0))
        return Quant(storage, scale, pick(0, middle + int(f.rng.integers(-60, 60))))

    results = {}
    while len(results) < 25:
        rank, groups = pick(1, 2, 2, 2, 3), pick(1, 1, 1, 2, 3, 8, 20)
        inputs, outputs = (pick(1, 1, 2, 3, 4, 8, 17, 32) for _ in range(2))
        window, strides, dilations = (
            [pick(1, *more) for _ in range(rank)] for more in ((2, 3, 3, 5), (1, 2, 3), (1, 1, 2))
        )
        extents = [(size - 1) * gap + 1 for size, gap in zip(window, dilations, strict=True)]
        pads = [int(f.rng.integers(extent)) for extent in extents * 2]
        sizes = [extent + pick(0, 1, 4, 9, 30 // rank) for extent in extents]
        shape = (pick(1, 2), *sizes, groups * inputs)
        work = math.prod(shape) * math.prod(window) * outputs
        if not 2e3 < work < 5e6:
            continue
        x = f.random(shape, any_type(2**-5))
        filters = weights(f, groups * outputs, *window, inputs, limit=pick(63, 127))
        geometry = {"groups": groups, "strides": strides, "dilations": dilations, "pads": pads}
        result, residual = any_type(0.047), pick(None, any_type(0.02))
        y = f.layer(
            x, filters, pick(True, False), None if residual else pick(result, None), **geometry
        )
        if residual:
            y = f.add(y, f.random(y.data.shape, residual), result)
        if y.data.size >= 200:
            name = f"{len(results)}: {x.type} by {filters.data.shape} {geometry} + {residual}"
            results[name] = pick(y, f.relu(y)) if y.quant == result else y
    return results


def other_ops(f):
    results = {}
    for name, quant, result in ("u8", U8, S8_RESULT), ("s8", S8, Quant("u8", 0.013, 131)):
        x, other = f.random((2, 7, 6, 5), quant), f.random((2, 7, 6, 5), result)
        uneven = {"strides": [2, 1], "pads": [1, 0, 2, 1]}
        cases = {
            "relu": f.relu(x),
            "clip": f.clip(x, 3, 100),
            "max pool": f.max_pool(x, [3, 2], **uneven),
            "dilated max pool": f.max_pool(x, [2, 2], dilations=[2, 3], **SAME),
            "global max pool": f.max_pool(x),
            "average pool": f.average_pool(x, result, [3, 2], **uneven),
            "counting pads": f.average_pool(x, result, [3, 2], count_pads=True, **uneven),
            "average with ties": f.average_pool(x, quant, [2, 2]),
            "large average pool": f.average_pool(x, result, [6, 5], **SAME),
            "global average pool": f.average_pool(x, result),
            "concat": f.concat([x, other, x], 3, result),
            "concat rows": f.concat([other, x], 1, U8_RESULT),
            "add": f.add(x, other, U8_RESULT),
            "add to itself": f.add(x, x, result),
            "sub": f.add(x, other, S8_RESULT, "sub"),
            "broadcast sub": f.add(f.random((6, 1), S8), x, result, "sub"),
        }
        results |= {f"{case}, {name}": value for case, value in cases.items()}
    return results


def find_mismatches(tools, build, target, isa, seed=0, kernel=None):
    """With `kernel`, every layer must also have run on an implementation with that pattern."""
    env = limit_to(isa)
    f = Function(np.random.default_rng(seed))
    f.results = build(f)
    inputs = {argument.name: argument.data for argument in f.arguments}
    if target == "library":
        model, flags = tools.compile(str(f), "--cpu=x86-64"), []
    else:
        model, flags = str(f), ["--target", target]
    if kernel:
        output = tools.path(".npz")
        profile, _ = tools.profile(model, inputs, *flags, "--output", output, env=env)
        kernels, outputs = list_int8_kernels(profile), np.load(output)
        assert len(kernels) == len(f.results)
        assert [name for name in kernels if not re.fullmatch(kernel, name)] == []
    else:
        outputs = tools.run(model, inputs, *flags, env=env)
    mismatches = {}
    for name, expected in f.results.items():
        got = outputs[name]
        assert (got.dtype, got.shape) == (expected.data.dtype, expected.data.shape), name
        assert len(np.unique(expected.data)) > 2, f"{name} is too saturated to prove anything"
        errors = np.abs(np.float64(got) - expected.data)
        slack = expected.loop_slack if target == "llvm" else expected.kernel_slack
        # Only values next to a tie may round the other way.
        if errors.max() > slack or np.mean(errors > 0) > 0.02:
            mismatches[name] = f"{np.mean(errors > 0):.0%} differ, by up to {errors.max()}"
    return mismatches


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("build", [conversions, other_ops, large_pads])
def test_generated_loops_match_numpy(tools, build, target):
    assert find_mismatches(tools, build, target, "ALL") == {}


@pytest.mark.parametrize(("target", "isa"), [*MACHINES, GPU])
@pytest.mark.parametrize("build", [layers, unusual_layers, full_range_weights, residual_sums])
def test_layers_match_numpy(tools, build, target, isa):
    assert find_mismatches(tools, build, target, isa) == {}


@pytest.mark.parametrize(("isa", "threads"), [(AMX, "1"), (AMX, "3"), ("AVX2", "3")])
def test_uneven_tiles_match_numpy(tools, isa, threads, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    kernel = rf"conv \d+x\d+ {ISAS[isa].generated}"
    assert find_mismatches(tools, uneven_tiles, "onednn", isa, kernel=kernel) == {}


@pytest.mark.parametrize(("target", "isa"), MACHINES)
def test_products_match_numpy(tools, target, isa):
    assert find_mismatches(tools, products, target, isa) == {}


def test_large_products_run_on_the_matrix_unit(tools):
    build = partial(products, sizes=MATRIX_UNIT_SIZES)
    assert find_mismatches(tools, build, "onednn", AMX, kernel="matmul .* amx .*") == {}


def test_sums_at_the_limit_of_16_bits(tools):
    assert find_mismatches(tools, nearly_full_pairs, "llvm", "AVX2", kernel="conv .* avx2") == {}


@pytest.mark.parametrize("threads", ["1", "2", "5"])
def test_winograd_matches_numpy(tools, threads, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    assert find_mismatches(tools, winograd_layers, "onednn", "AVX2", kernel="Winograd avx2") == {}


@pytest.mark.parametrize("seed", SEEDS)
def test_random_layers_match_numpy(tools, seed):
    assert find_mismatches(tools, random_layers, *MACHINES[seed % len(MACHINES)], seed) == {}


@pytest.mark.parametrize("seed", SEEDS)
def test_random_layers_match_numpy_on_the_gpu(tools, seed):
    assert find_mismatches(tools, random_layers, *GPU, seed) == {}
