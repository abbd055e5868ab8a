"""Seeded random ONNX graphs whose values stay near 1, so that tolerances mean something."""

import math
from dataclasses import dataclass

import numpy as np
from onnx_terms import Term, X, build_model, op
from support import oracle

SAMPLES = 4


@dataclass(frozen=True, eq=False)
class Tensor:
    term: Term | str
    shape: tuple[int, ...]

    @property
    def rank(self):
        return len(self.shape)


class Generator:
    """Each step maps a tensor to a new one, or to None if it does not apply."""

    def __init__(self, rng, input_shape):
        self.rng = rng
        self.tensors = [Tensor(X, input_shape)]
        self.used = set()

    def between(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def chance(self, probability):
        return self.rng.random() < probability

    def pick(self, *choices):
        return choices[self.between(0, len(choices) - 1)]

    def normal(self, shape, deviation):
        return np.asarray(self.rng.normal(0, deviation, shape), np.float32)

    def factors(self, shape):
        signs = self.rng.choice([-1, 1, 1], shape)
        return np.asarray(signs * self.rng.uniform(0.7, 1.4, shape), np.float32)

    def weights(self, shape, fan_in):
        """An initializer, or a constant subgraph."""
        values = self.normal(shape, math.sqrt(1.5 / fan_in))
        if self.chance(0.8):
            return values
        return self.pick(op("Mul", values, self.factors(shape[-1:])), op("Transpose", values.T))

    def partner(self, fits):
        """An earlier tensor for which `fits` holds."""
        partner = self.pick(*[tensor for tensor in self.tensors if fits(tensor)])
        self.used.add(partner)
        return partner

    def window(self, sizes, ceil_mode=False, dilates=True):
        """A window's attributes, and the sizes of its result."""
        axes = []
        for size in sizes:
            kernel, stride = self.between(1, min(3, size)), self.pick(1, 1, 1, 2, 3)
            dilation = self.pick(1, 1, 2) if dilates and size >= 2 * kernel else 1
            before, after = self.between(0, kernel - 1), self.between(0, kernel - 1)
            travel = size + before + after - (kernel - 1) * dilation - 1
            steps = math.ceil(travel / stride) if ceil_mode else travel // stride
            if steps * stride + dilation > size + before:
                # Opsets disagree on a last window that starts in the padding.
                return self.window(sizes, ceil_mode, dilates)
            axes.append((kernel, stride, dilation, before, after, steps + 1))
        kernels, strides, dilations, before, after, result = zip(*axes, strict=True)
        attributes = {"kernel_shape": kernels, "strides": strides, "dilations": dilations}
        return {**attributes, "pads": before + after}, result

    def conv(self, x, keeps_shape=False):
        if x.rank < 3:
            return None
        batch, channels, *sizes = x.shape
        divisors = [count for count in range(1, channels + 1) if channels % count == 0]
        groups = self.pick(1, 1, 1, channels, self.pick(*divisors))
        if keeps_shape:
            outputs = channels
            window = {"kernel_shape": [self.pick(1, 2, 3) for _ in sizes], "auto_pad": "SAME_UPPER"}
        else:
            outputs = self.pick(3, 4, 6, 8, 16, 18) if groups == 1 else groups * self.between(1, 2)
            window, sizes = self.window(sizes)
        shape = (outputs, channels // groups, *window["kernel_shape"])
        bias = [self.normal(outputs, 0.3)] if self.chance(0.6) else []
        weights = self.weights(shape, math.prod(shape[1:]))
        term = op("Conv", x.term, weights, *bias, group=groups, **window)
        return Tensor(term, (batch, outputs, *sizes))

    def batch_norm(self, x):
        channels = x.shape[1]
        bias, mean = self.normal((2, channels), 0.3)
        scale, variance = self.factors(channels), np.abs(self.factors(channels))
        epsilon = self.pick(1e-5, 0.1)
        term = op("BatchNormalization", x.term, scale, bias, mean, variance, epsilon=epsilon)
        return Tensor(term, x.shape)

    def arithmetic(self, x):
        per_channel = (x.shape[1], *[1] * (x.rank - 2))
        any_axes = tuple(self.pick(1, size) for size in x.shape[self.between(0, x.rank - 1) :])
        shape = self.pick(per_channel, per_channel, (1, *per_channel), (), x.shape[-1:], any_axes)
        kind = self.pick("Mul", "Add", "Sub", "Div")
        operands = [
            x.term,
            self.factors(shape) if kind in ("Mul", "Div") else self.normal(shape, 0.3),
        ]
        if kind != "Div" and self.chance(0.3):
            operands.reverse()
        return Tensor(op(kind, *operands), x.shape)

    def activation(self, x):
        low, high = self.pick((0.0, 6.0), (0.0, 1.0), (-0.5, 1.5), (0.25, 2.0), (None, 1.0))
        return Tensor(
            op("Relu", x.term) if self.chance(0.6) else op("Clip", x.term, low, high), x.shape
        )

    def layer(self, x, **options):
        """A convolution or a matrix product, with what usually follows it."""
        y = self.conv(x, **options) or self.gemm(x)
        for step, probability in (
            (self.batch_norm, 0.4),
            (self.arithmetic, 0.3),
            (self.activation, 0.5),
        ):
            y = step(y) if self.chance(probability) else y
        return y

    def residual(self, x):
        if x.rank < 3:
            return None
        shortcut = self.partner(lambda other: other.shape == x.shape)
        if self.chance(0.3):
            shortcut = self.layer(shortcut, keeps_shape=True)
        operands = [self.layer(x, keeps_shape=True).term, shortcut.term][:: self.pick(1, -1)]
        y = Tensor(op(self.pick("Add", "Add", "Add", "Sub"), *operands), x.shape)
        return self.activation(y) if self.chance(0.5) else y

    def broadcast_add(self, x):
        def fits(other):
            pairs = zip(other.shape[::-1], x.shape[::-1], strict=False)
            return other.rank <= x.rank and all(size in (1, own) for size, own in pairs)

        other = self.global_pool(x) if x.rank > 2 and self.chance(0.4) else self.partner(fits)
        return Tensor(op("Add", *[x.term, other.term][:: self.pick(1, -1)]), x.shape)

    def pool(self, x):
        if x.rank < 3:
            return None
        ceil_mode, is_max = self.chance(0.25), self.chance(0.5)
        window, sizes = self.window(x.shape[2:], ceil_mode, dilates=is_max)
        if not is_max:
            # ONNX Runtime may count the overhang of ceil_mode as padding.
            window["count_include_pad"] = int(not ceil_mode and self.chance(0.5))
        term = op(
            "MaxPool" if is_max else "AveragePool", x.term, ceil_mode=int(ceil_mode), **window
        )
        return Tensor(term, (*x.shape[:2], *sizes))

    def global_pool(self, x):
        if x.rank < 3:
            return None
        term = op(self.pick("GlobalAveragePool", "GlobalMaxPool"), x.term)
        return Tensor(term, (*x.shape[:2], *[1] * (x.rank - 2)))

    def pad(self, x):
        amounts = self.rng.integers(0, 3, (2, x.rank))
        amounts[:, : self.pick(1, 2, 2) if x.rank > 2 else 1] = 0
        term = op("Pad", x.term, amounts.ravel(), self.pick(0.0, 0.0, 0.5, -1.0))
        return Tensor(term, tuple(map(int, x.shape + amounts.sum(axis=0))))

    def concat(self, x):
        axis = self.pick(1, 1, self.between(1, x.rank - 1))

        def fits(other):
            return other.rank == x.rank and resized(other, axis, 0) == resized(x, axis, 0)

        parts = [x, *[self.partner(fits) for _ in range(self.between(1, 2))]]
        if x.rank > 2 and self.chance(0.5):
            parts[-1] = self.layer(parts[-1], keeps_shape=True)
        term = op("Concat", *[part.term for part in parts], axis=axis)
        return Tensor(term, resized(x, axis, sum(part.shape[axis] for part in parts)))

    def slice(self, x):
        axis = self.between(1, x.rank - 1)
        size = x.shape[axis]
        start, step = self.between(0, size // 2), self.pick(1, 1, 2, -1)
        start, end = (
            (start, self.between(size // 2 + 1, size)) if step > 0 else (-1, start - size - 1)
        )
        term = op("Slice", x.term, [start], [end], [axis], [step])
        return Tensor(term, resized(x, axis, len(range(size)[start:end:step])))

    def reshape(self, x):
        batch, channels, *sizes = x.shape
        area = math.prod(sizes)
        choices = [(channels * area,), (channels, area), (channels, 1, area), (area, channels)]
        if channels % 2 == 0 and x.rank < 5:
            choices.append((2, channels // 2, *sizes))
        shape = (batch, *self.pick(*choices))
        return Tensor(op("Reshape", x.term, list(shape)), shape)

    def transpose(self, x):
        order = [0, *map(int, 1 + self.rng.permutation(x.rank - 1))]
        return Tensor(op("Transpose", x.term, perm=order), tuple(x.shape[i] for i in order))

    def gemm(self, x):
        inputs, outputs = math.prod(x.shape[1:]), self.pick(4, 6, 10)
        transposes = self.between(0, 1)
        weights = self.weights((outputs, inputs) if transposes else (inputs, outputs), inputs)
        bias = self.pick(None, self.normal(outputs, 0.3), self.normal((1, outputs), 0.3))
        factors = {"alpha": self.pick(1.0, 1.0, 0.5), "beta": self.pick(1.0, 1.0, 2.0)}
        term = op("Gemm", op("Flatten", x.term), weights, bias, transB=transposes, **factors)
        return Tensor(term, (x.shape[0], outputs))

    def matmul(self, x):
        *rows, inputs = x.shape
        if x.rank > 2 and self.chance(0.25):
            order = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
            keys = op("Transpose", op("Tanh", x.term), perm=order)
            return Tensor(op("Div", op("MatMul", x.term, keys), float(inputs)), (*rows, rows[-1]))
        outputs = self.between(2, 8)
        return Tensor(
            op("MatMul", x.term, self.weights((inputs, outputs), inputs)), (*rows, outputs)
        )

    def softmax(self, x):
        return Tensor(op("Softmax", x.term, axis=self.between(1, x.rank - 1)), x.shape)

    def grow(self, count):
        """Adds `count` steps, and returns the outputs: all loose ends, and a few other tensors."""
        steps = [
            *[self.layer] * 6,
            *[self.residual, self.pool, self.concat] * 2,
            *[self.batch_norm, self.arithmetic, self.activation, self.broadcast_add],
            *[self.global_pool, self.pad, self.slice, self.reshape, self.transpose],
            *[self.gemm, self.matmul, self.softmax],
        ]
        while len(self.tensors) <= count:
            x = self.tensors[-1] if self.chance(0.75) else self.pick(*self.tensors)
            y = self.pick(*steps)(x) if len(self.tensors) > 1 else self.layer(x)
            if y and 4 <= math.prod(y.shape) <= 8000 and y.shape[1] <= 64:
                self.used.add(x)
                self.tensors.append(y)
        return [y.term for y in self.tensors[1:] if y not in self.used or self.chance(0.1)]


def resized(tensor, axis, size):
    return (*tensor.shape[:axis], size, *tensor.shape[axis + 1 :])


def random_model(seed, steps=12):
    """A model, and SAMPLES batches for it."""
    rng = np.random.default_rng(seed)
    sizes = [(9, 8), (7, 7), (8, 8), (6, 11), (13,), (4, 5, 6)][seed % 6]
    shape = (int(rng.integers(1, 3)), int(rng.choice([3, 4, 6, 8])), *sizes)
    model = build_model(shape, Generator(rng, shape).grow(steps))
    return model, rng.normal(size=(SAMPLES, *shape)).astype(np.float32)


def random_case(seed):
    """A model, all of its batches as one input, and ONNX Runtime's outputs for them."""
    model, batches = random_model(seed)
    runs = [oracle(model, {X: batch}) for batch in batches]
    expected = {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}
    return model, {X: np.concatenate(batches)}, expected
