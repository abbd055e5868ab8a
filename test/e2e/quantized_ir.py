"""Writes quantized qnn IR, and computes in NumPy what each op's description promises."""

import itertools
from dataclasses import dataclass, field

import numpy as np

DTYPES = {"u8": np.uint8, "i8": np.int8, "i16": np.int16, "i32": np.int32}


@dataclass(frozen=True)
class Quant:
    """A quantized element type. With an axis, the scale is a sequence."""

    storage: str
    scale: object
    zero_point: int = 0
    axis: int | None = None
    narrowed: tuple[int, int] | None = None

    def __str__(self):
        storage = self.storage + ("<{}:{}>".format(*self.narrowed) if self.narrowed else "")
        entries = [f"{float(s):.17e}:{self.zero_point}" for s in np.ravel(np.float32(self.scale))]
        if self.axis is None:
            return f"!quant.uniform<{storage}:f32, {entries[0]}>"
        return f"!quant.uniform<{storage}:f32:{self.axis}, {{{', '.join(entries)}}}>"

    @property
    def limits(self):
        limits = np.iinfo(DTYPES[self.storage])
        return self.narrowed or (limits.min, limits.max)

    def scales(self, rank):
        trailing = 0 if self.axis is None else rank - self.axis - 1
        return np.float32(self.scale).reshape(np.shape(self.scale) + (1,) * trailing)

    def store(self, steps):
        """Rounds ties to even, adds the zero point and saturates."""
        shifted = np.rint(np.nan_to_num(np.float64(steps), nan=-np.inf)) + self.zero_point
        return np.clip(shifted, *self.limits).astype(DTYPES[self.storage])


@dataclass(frozen=True)
class Value:
    name: str
    data: np.ndarray
    quant: Quant | None
    # By how many steps generated loops, and a fused kernel, may miss `data`.
    loop_slack: int = 0
    kernel_slack: int = 0

    @property
    def type(self):
        return f"tensor<{'x'.join(map(str, self.data.shape))}x{self.quant or 'f32'}>"

    @property
    def centred(self):
        return self.data.astype(np.int64) - self.quant.zero_point

    @property
    def real(self):
        return self.centred * np.float64(self.quant.scales(self.data.ndim))


def taps(data, window, fill, strides=None, dilations=None, pads=None):
    """For each position in the window, the channels-last elements under it."""
    rank = len(window)
    strides, dilations, pads = (
        strides or [1] * rank,
        dilations or [1] * rank,
        pads or [0] * 2 * rank,
    )
    amounts = [(0, 0), *zip(pads[:rank], pads[rank:], strict=True), (0, 0)]
    padded = np.pad(data, amounts, constant_values=fill)
    for tap in itertools.product(*map(range, window)):
        spans = [
            slice(tap[i] * step, padded.shape[i + 1] - (window[i] - 1 - tap[i]) * step, strides[i])
            for i, step in enumerate(dilations)
        ]
        yield tap, padded[:, *spans]


def clauses(**attributes):
    return " ".join(f"{key} {value}" for key, value in attributes.items())


@dataclass
class Function:
    rng: np.random.Generator
    arguments: list[Value] = field(default_factory=list)
    results: dict[str, Value] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)

    def __str__(self):
        arguments = [f'%{a.name}: {a.type} {{qnn.name = "{a.name}"}}' for a in self.arguments]
        results = [f'{value.type} {{qnn.name = "{name}"}}' for name, value in self.results.items()]
        names = ", ".join(f"%{value.name}" for value in self.results.values())
        types = ", ".join(value.type for value in self.results.values())
        header = f"func.func @main({', '.join(arguments)}) -> ({', '.join(results)}) {{"
        return "\n".join([header, *self.lines, f"return {names} : {types}", "}"])

    def argument(self, data, quant=None):
        self.arguments.append(Value(f"x{len(self.arguments)}", data, quant))
        return self.arguments[-1]

    def random(self, shape, quant, low=None):
        lowest, highest = quant.limits
        data = self.rng.integers(lowest if low is None else low, highest + 1, shape)
        return self.argument(data.astype(DTYPES[quant.storage]), quant)

    def emit(self, op, operands, text, data, quant, loop_slack=0, kernel_slack=0):
        """`text` follows the operands, and may use {types} and {type}."""
        loop_slack = max([loop_slack, *[x.loop_slack for x in operands]])
        kernel_slack = max([loop_slack, kernel_slack, *[x.kernel_slack for x in operands]])
        value = Value(f"v{len(self.lines)}", data, quant, loop_slack, kernel_slack)
        names = ", ".join(f"%{x.name}" for x in operands)
        text = text.format(types=", ".join(x.type for x in operands), type=value.type)
        self.lines.append(f"%{value.name} = qnn.{op} {names} {text}")
        return value

    def constant(self, data, quant):
        data = data.astype(DTYPES[quant.storage])
        plain = f"tensor<{'x'.join(map(str, data.shape))}xi{quant.storage[1:]}>"
        text = f'dense<"0x{data.tobytes().hex()}"> : {plain} as {{type}}'
        return self.emit("constant", [], text, data, quant)

    def quantize(self, x, quant):
        with np.errstate(over="ignore"):
            data = quant.store(x.data / quant.scales(x.data.ndim))
        return self.emit("quantize", [x], ": {types} to {type}", data, quant)

    def dequantize(self, x):
        data = np.float32(x.centred) * x.quant.scales(x.data.ndim)
        return self.emit("dequantize", [x], ": {types} to {type}", data, None)

    def requantize(self, x, quant):
        data = rescale(x.centred, x.quant, quant)
        return self.emit("requantize", [x], ": {types} to {type}", data, quant)

    def layer(self, x, weights, bias=True, result=None, groups=1, **geometry):
        """A convolution, or with a matrix of weights a dense layer.

        Without `result` it returns the accumulator. The input's scale must be a power of 2.
        """
        outputs, *window, inputs = weights.data.shape
        sums = 0
        for tap, elements in (
            taps(x.centred, window, 0, **geometry) if window else [((), x.centred)]
        ):
            grouped = elements.reshape(*elements.shape[:-1], groups, inputs)
            filters = weights.centred[:, *tap].reshape(groups, -1, inputs)
            products = np.einsum("...gi,goi->...go", grouped, filters)
            sums = sums + products.reshape(*elements.shape[:-1], outputs)

        scales = np.float32(weights.quant.scale) * np.float32(x.quant.scale)
        per_channel = weights.quant.axis is not None
        accumulator = Quant("i32", scales, axis=sums.ndim - 1 if per_channel else None)
        operands = [x, weights]
        if bias:
            values = self.rng.integers(-5000, 5000, outputs)
            operands.append(self.constant(values, Quant("i32", scales, axis=weights.quant.axis)))
            sums = sums + values
        data = rescale(sums, accumulator, result) if result else sums.astype(np.int32)
        text = (clauses(**geometry, groups=groups) if window else "") + " : ({types}) -> {type}"
        op = "conv" if window else "dense"
        return self.emit(op, operands, text, data, result or accumulator, kernel_slack=1)

    def transpose(self, x, order):
        return self.emit(
            "transpose", [x], f"{order} : {{types}} -> {{type}}", x.data.transpose(order), x.quant
        )

    def matmul(self, lhs, rhs):
        """The scales must be powers of 2."""
        sums = np.int32(lhs.centred @ rhs.centred)
        quant = Quant("i32", lhs.quant.scale * rhs.quant.scale)
        return self.emit("matmul", [lhs, rhs], ": ({types}) -> {type}", sums, quant)

    def add(self, lhs, rhs, quant, op="add"):
        real = lhs.real + rhs.real if op == "add" else lhs.real - rhs.real
        data = quant.store(real / quant.scales(real.ndim))
        return self.emit(op, [lhs, rhs], ": ({types}) -> {type}", data, quant, loop_slack=1)

    def relu(self, x):
        return self.emit("relu", [x], ": {type}", np.maximum(x.data, x.quant.zero_point), x.quant)

    def clip(self, x, low, high):
        text = f"min {low}.0 max {high}.0 : {{type}}"
        return self.emit("clip", [x], text, np.clip(x.data, low, high), x.quant)

    def pad(self, x, low, high, fill):
        data = np.pad(x.data, list(zip(low, high, strict=True)), constant_values=fill)
        text = f"low {low} high {high} fill {fill}.0 : {{types}} -> {{type}}"
        return self.emit("pad", [x], text, data, x.quant)

    def concat(self, parts, axis, quant):
        data = np.concatenate([rescale(x.centred, x.quant, quant) for x in parts], axis)
        return self.emit("concat", parts, f"axis {axis} : ({{types}}) -> {{type}}", data, quant)

    def max_pool(self, x, window=None, **geometry):
        views = taps(x.data, window or x.data.shape[1:-1], x.quant.limits[0], **geometry)
        data = np.max([elements for _, elements in views], axis=0)
        return self.pool("max_pool", x, window, clauses(**geometry), data, x.quant)

    def average_pool(self, x, quant, window=None, count_pads=False, **geometry):
        def total(data, fill):
            views = taps(data, window or x.data.shape[1:-1], fill, **geometry)
            return sum(elements for _, elements in views)

        counts = total(np.ones_like(x.centred), int(count_pads))
        factors = np.float32(x.quant.scales(0) / (np.float64(quant.scales(0)) * counts))
        data = quant.store(np.float32(total(x.centred, 0)) * factors)
        text = clauses(**geometry) + " count_pads" * count_pads
        return self.pool("average_pool", x, window, text, data, quant)

    def pool(self, op, x, window, text, data, quant):
        op, text = (op, f"window {window} {text}") if window else (f"global_{op}", text)
        return self.emit(op, [x], text + " : {types} -> {type}", data, quant)


def rescale(centred, source, target):
    multiplier = source.scales(centred.ndim) / target.scales(centred.ndim)
    return target.store(np.float32(centred) * multiplier)
