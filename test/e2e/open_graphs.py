"""Seeded random ONNX graphs that take any batch, and any image size or sequence length."""

import math

import numpy as np
from onnx_terms import X, build_model, op
from random_graphs import Generator, Tensor

# What the generator takes the open sizes to be. No channel count equals one, or a part of one.
NOMINAL = 1009, 100003, 10007, 1013
# Around the edges of the tiles of pixels, of the vectors and of attention's blocks.
EDGES = [size + step for size in (6, 8, 12, 16, 24, 28, 32, 48, 64) for step in (-1, 0, 1)]


class ImageGenerator(Generator):
    """Channels are axis 1. Tensors meet only if no window lies between them."""

    def window(self, sizes, ceil_mode=False, dilates=True):
        attributes, result = super().window(sizes, ceil_mode, dilates)
        # Sizes that are equal for one input only must not look equal.
        return attributes, [size if size == 1 else self.between(1000, 1 << 30) for size in result]

    def arithmetic(self, x):
        constant = self.factors((x.shape[1], *[1] * (x.rank - 2)))
        return Tensor(op(self.pick("Mul", "Add", "Div"), x.term, constant), x.shape)

    def conv(self, x, keeps_shape=False):
        if keeps_shape or self.chance(0.5):
            return super().conv(x, keeps_shape)
        outputs, size = self.pick(16, 24, 40, 64, 72), self.pick(1, 3)
        shape = outputs, x.shape[1], *[size] * (x.rank - 2)
        weights = self.weights(shape, math.prod(shape[1:]))
        term = op("Conv", x.term, weights, pads=[size // 2] * 2 * (x.rank - 2))
        return Tensor(term, (x.shape[0], outputs, *x.shape[2:]))

    def pool(self, x):
        window, sizes = self.window(x.shape[2:], dilates=False)
        if self.chance(0.5):
            return Tensor(op("MaxPool", x.term, **window), (*x.shape[:2], *sizes))
        term = op("AveragePool", x.term, count_include_pad=1, **window)
        return Tensor(term, (*x.shape[:2], *sizes))

    def excite(self, x):
        gate = op("Sigmoid", self.layer(self.global_pool(x), keeps_shape=True).term)
        return Tensor(op("Mul", x.term, gate), x.shape)

    def concat(self, x):
        other = self.layer(self.partner(lambda y: y.shape[2:] == x.shape[2:]), keeps_shape=True)
        channels = x.shape[1] + other.shape[1]
        term = op("Concat", x.term, other.term, axis=1)
        return Tensor(term, (x.shape[0], channels, *x.shape[2:]))

    def shuffle(self, x):
        if x.shape[1] % 2:
            return None
        sizes = op("Slice", op("Shape", x.term), [2], [x.rank])
        halves = op("Reshape", x.term, op("Concat", [0, 2, x.shape[1] // 2], sizes, axis=0))
        mixed = op("Transpose", halves, perm=[0, 2, 1, *range(3, x.rank + 1)])
        return Tensor(op("Reshape", mixed, op("Shape", x.term)), x.shape)

    def enlarge(self, x):
        if x.rank != 4:
            return None
        mode = self.pick("nearest", "linear")
        where = self.pick("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
        attributes = {"mode": mode, "coordinate_transformation_mode": where}
        # ONNX Runtime's positions are floats, so with other factors it may break a tie differently.
        if mode == "nearest" or self.chance(0.5):
            term = op("Resize", x.term, None, np.float32([1, 1, 2, 2]), **attributes)
            return Tensor(term, (*x.shape[:2], *[2 * size for size in x.shape[2:]]))
        other = self.pick(*self.tensors)
        own, wanted = op("Shape", x.term, end=2), op("Shape", other.term, start=2)
        term = op("Resize", x.term, None, None, op("Concat", own, wanted, axis=0), **attributes)
        return Tensor(term, (*x.shape[:2], *other.shape[2:]))

    def list_steps(self):
        return [
            *[self.layer] * 5,
            *[self.residual, self.concat] * 2,
            *[self.pool, self.excite, self.shuffle, self.enlarge, self.activation],
        ]

    def grow(self, count):
        while len(self.tensors) <= count:
            x = self.tensors[-1] if self.chance(0.6) else self.pick(*self.tensors)
            y = self.pick(*self.list_steps())(x) if len(self.tensors) > 1 else self.layer(x)
            if y and y.shape[1] <= 128:
                self.used.add(x)
                self.tensors.append(y)
        return [y.term for y in self.tensors[1:] if y not in self.used]


class SequenceGenerator(ImageGenerator):
    """Batch, tokens, and then channels."""

    def project(self, x, outputs):
        weights = self.weights((x.shape[2], outputs), x.shape[2])
        term = op("Add", op("MatMul", x.term, weights), self.normal(outputs, 0.3))
        return Tensor(term, (*x.shape[:2], outputs))

    def layer(self, x):
        y = self.project(x, self.pick(6, 16, 40, 64, 72))
        return Tensor(op(self.pick("Gelu", "Relu", "Identity"), y.term), y.shape)

    def normalize(self, x):
        y = op("Add", x.term, self.project(x, x.shape[2]).term)
        return Tensor(op("LayerNormalization", y, self.factors(x.shape[2])), x.shape)

    def attend(self, x):
        heads, depth = self.pick(1, 2, 3), self.pick(6, 16, 20)

        def split(order):
            rows = op("Reshape", self.project(x, heads * depth).term, [0, 0, heads, depth])
            return op("Transpose", rows, perm=order)

        scores = op("Div", op("MatMul", split([0, 2, 1, 3]), split([0, 2, 3, 1])), float(depth))
        if self.chance(0.5):
            positions = op("Range", 0, op("Gather", op("Shape", X), 1), 1)
            visible = op("LessOrEqual", positions, op("Unsqueeze", positions, [1]))
            scores = op("Where", visible, scores, -1e4)
        # Without a softmax the products stay apart, and one has an open depth.
        weights = op("Softmax", scores) if self.chance(0.6) else op("Tanh", scores)
        mixed = op("Transpose", op("MatMul", weights, split([0, 2, 1, 3])), perm=[0, 2, 1, 3])
        rows = op("Reshape", mixed, [0, 0, heads * depth])
        return Tensor(
            op("LayerNormalization", rows, self.factors(heads * depth)),
            (*x.shape[:2], heads * depth),
        )

    def centre(self, x):
        summary = op(self.pick("ReduceMean", "ReduceMax"), x.term, [1])
        return Tensor(op("Add", x.term, summary), x.shape)

    def list_steps(self):
        return [self.layer, self.normalize, self.attend, self.attend, self.centre]

    def grow(self, count):
        for _ in range(count // 2):
            self.tensors.append(self.pick(*self.list_steps())(self.tensors[-1]))
        return [self.layer(self.tensors[-1]).term]


def open_model(seed, steps=8, most=515):
    """A model, and the shapes to try. The first is the largest."""
    rng = np.random.default_rng(seed)
    channels, num_open = int(rng.choice([3, 8, 16, 20])), [2, 1, 2, 1][seed % 4]
    is_sequence = seed % 4 == 1

    def arrange(batch, sizes):
        return (batch, *sizes, channels) if is_sequence else (batch, channels, *sizes)

    generator = SequenceGenerator if is_sequence else ImageGenerator
    terms = generator(rng, arrange(NOMINAL[0], NOMINAL[1 : 1 + num_open])).grow(steps)
    edges = [1, 2, 3, *EDGES, *([127, 128, 129, 257, 515] if num_open == 1 else [])]
    edges = [size for size in edges if size <= most]
    shapes = [
        arrange(int(rng.integers(1, 4)), map(int, rng.choice(edges, num_open))) for _ in range(12)
    ]
    model = build_model(arrange("batch", ["height", "width"][:num_open]), terms)
    return model, [arrange(3, [max(edges)] * num_open), *shapes]
