"""Random transformers, written in the ways that exporters write them, and near misses of those."""

import numpy as np
from cases import Case
from onnx import TensorProto
from random_networks import BATCH, linear

LOWEST = np.finfo(np.float32).min
VOCABULARY = 11
MASKS = ["none", "scaled", "where", "filled", "indexed", "floats", "boolean"]
# Each is computed rightly, but is no step of the plugin.
NEAR_MISSES = ["axis", "log", "squashed", "negative", "low_fill", "gated", "guard", "dark_row", "shrunk_fill"]


class RandomTransformer(Case):
    """One layer on tokens of the shape [batch, length, width]. `fixed` overrides its random choices."""

    exact_batch = False

    def __init__(self, name, **fixed):
        super().__init__(name, 23)
        choices = {
            "length": self.choice([4, 6, 8]),
            "kv_heads": self.randint(1, 2),
            "group": self.choice([1, 1, 2]),
            "size": self.choice([4, 8]),
            "projection": self.choice(["apart", "apart", "joined", "by_head", "cross"]),
            "rotary": self.choice(["none", "none", "halves", "pairs", "operator", "unequal"]),
            "form": self.choice(["written", "written", "flat", "operator"]),
            "mask": self.choice(MASKS),
            "causal": self.choice(["none", "none", "table", "trilu", "off_by_one"]),
            "bias": self.choice(["none", "none", "head", "query", "input"]),
            "norm": self.choice(["layer", "rms", "written"]),
            "hidden": self.choice([LOWEST, -1e4, -np.inf]),
            "guarded": self.maybe(),
            "gated": self.maybe(),
            "counts_positions": self.maybe(0.3),
            "head": self.choice(["all", "all", "first", "last"]),
            "miss": None,
        }
        self.__dict__.update(choices | fixed)
        self.heads = self.kv_heads * self.group
        self.width = self.heads * self.size
        self.keys = self.length + 2 * (self.projection == "cross")
        x = self.embedding()
        x = self.node("Add", x, linear(self, self.attention(self.normalised(x)), self.width, self.width))
        x = self.normalised(self.node("Add", self.mlp(self.normalised(x)), x))
        if self.head != "all":
            x = self.node("Gather", x, self.ints(0 if self.head == "first" else -1), axis=1)
        self.outputs = [linear(self, x, self.width, 8)]

    def weights(self, shape, terms=1):
        return self.store(self.noise(shape, terms**-0.5))

    def reshape(self, x, *shape):
        return self.node("Reshape", x, self.ints([-1, *shape]))

    def transpose(self, x, *order):
        return self.node("Transpose", x, perm=order)

    def cut(self, x, start, end, axis=-1, step=1):
        return self.node("Slice", x, *(self.ints([each]) for each in (start, end, axis, step)))

    def cast(self, x, to):
        return self.node("Cast", x, to=getattr(TensorProto, to))

    def integers(self, count, length):
        return np.array([[self.randrange(count) for _ in range(length)] for _ in range(BATCH)], np.int64)

    def embedding(self):
        tokens = self.feed(self.integers(VOCABULARY, self.length))
        words = self.node("Gather", self.weights([VOCABULARY, self.width]), tokens)
        kinds = self.feed(self.integers(2, self.length))
        places = self.weights([self.length + 2, self.width])
        if self.counts_positions:  # As RoBERTa does, past the tokens that pad.
            counts = self.cast(self.node("Not", self.node("Equal", tokens, self.ints(1))), "INT32")
            counts = self.node("Mul", self.node("CumSum", counts, self.ints(1)), counts)
            counts = self.node("Add", self.cast(counts, "INT64"), self.ints(1))
            places = self.node("Gather", places, counts)
            kinds = self.node("GatherElements", self.feed(self.integers(2, self.length + 2)), counts, axis=1)
        else:
            places = self.cut(places, 0, self.length, 0)
        kinds = self.node("Gather", self.weights([2, self.width]), kinds)
        return self.node("Add", self.node("Add", words, kinds), places)

    def normalised(self, x):
        scale = self.store(1 + self.noise([self.width], 0.1))
        if self.norm == "layer":
            return self.node("LayerNormalization", x, scale, self.weights([self.width], 9))
        if self.norm == "rms":
            return self.node("RMSNormalization", x, scale)
        mean = self.node("ReduceMean", self.node("Pow", x, self.store(2)), self.ints([-1]))
        root = self.node("Sqrt", self.node("Add", mean, self.store(1e-5)))
        return self.node("Mul", scale, self.node("Mul", x, self.node("Div", self.store(1), root)))

    def mlp(self, x):
        hidden = self.node("Gelu", linear(self, x, self.width, 2 * self.width))
        if self.gated:
            hidden = self.node("Mul", hidden, linear(self, x, self.width, 2 * self.width))
        return linear(self, hidden, 2 * self.width, self.width)

    def projected(self, x):
        """The queries, keys and values, each as [batch, tokens, heads, size]."""
        counts, size = [self.heads, self.kv_heads, self.kv_heads], self.size
        if self.projection in ("apart", "cross"):
            other = x if self.projection == "apart" else self.input([BATCH, self.keys, self.width])
            return [
                self.reshape(linear(self, source, self.width, count * size), tokens, count, size)
                for source, tokens, count in zip(
                    [x, other, other], [self.length, self.keys, self.keys], counts
                )
            ]
        y = linear(self, x, self.width, sum(counts) * size)
        runs = self.kv_heads if self.projection == "by_head" else 1
        y, ends = (
            self.reshape(y, self.length, runs, sum(counts) // runs, size),
            np.cumsum([0, *counts]) // runs,
        )
        parts = [self.cut(y, start, end, 3) for start, end in zip(ends, ends[1:])]
        return [self.reshape(part, self.length, count, size) for part, count in zip(parts, counts)]

    def rotated(self, x, heads, angles):
        """Of [batch, heads, tokens, size]."""
        half, tokens = self.size // 2, len(angles)
        if self.rotary == "operator":
            places = self.node("Expand", self.ints([range(tokens)]), self.batch_and(x, tokens))
            tables = self.store(np.cos(angles)), self.store(np.sin(angles))
            return self.node("RotaryEmbedding", x, *tables, places, interleaved=self.size == 4)
        if self.rotary == "pairs":
            even, odd = (self.cut(x, start, self.size, step=2) for start in (0, 1))
            parts = (self.node("Unsqueeze", y, self.ints([-1])) for y in (self.node("Neg", odd), even))
            turned = self.reshape(self.node("Concat", *parts, axis=-1), heads, tokens, self.size)
            angles = angles.repeat(2, 1)
        else:
            second = self.node("Neg", self.cut(x, half, self.size))
            turned, angles = self.node("Concat", second, self.cut(x, 0, half), axis=-1), np.tile(angles, 2)
        straight = self.node("Mul", x, self.store(np.cos(angles)))
        return self.node("Add", straight, self.node("Mul", turned, self.store(np.sin(angles))))

    def batch_and(self, x, *sides):
        return self.node("Concat", self.node("Shape", x, end=1), self.ints(sides), axis=0)

    def padding(self):
        """A bias of the shape [batch, 1, 1, keys], and the same as booleans or None. Key 0 is seen."""
        shown = self.integers(2, self.keys)
        shown[:, 0] = 1
        given = self.feed(shown.astype({"floats": np.float32, "boolean": bool}.get(self.mask, np.int64)))
        mask = self.reshape(given, 1, 1, self.keys)
        lowest = self.store(max(self.hidden, LOWEST))
        if self.mask in ("scaled", "floats"):
            return self.node("Mul", self.node("Sub", self.store(1), self.cast(mask, "FLOAT")), lowest), None
        if self.mask == "indexed":
            batch = self.node("Squeeze", self.node("Shape", given, end=1))
            items = self.reshape(self.node("Range", self.ints(0), batch, self.ints(1)), 1, 1, 1, 1)
            items = self.node("Mul", items, self.ints([1, 0]))
            points = self.node("Add", items, self.ints([[0, key] for key in range(self.keys)]))
            mask = self.node("GatherND", given, points)
        mask = self.cast(mask, "BOOL")
        return self.node("Where", mask, self.store(0), self.store(self.hidden)), mask

    def additions(self):
        """What is added to the scores, apart from the padding."""
        sides, terms = [self.length, self.keys], []
        if self.causal == "trilu":
            lowest = self.store(np.full(sides, -np.inf))
            terms.append(self.node("Trilu", lowest, self.ints(self.keys - self.length + 1)))
        elif self.causal != "none":
            edge = self.keys - self.length + (self.causal == "off_by_one")
            terms.append(self.store(np.where(np.tri(*sides, edge), 0, -1e9)))
        if self.bias == "input":
            terms.append(self.input([BATCH, 1, *sides]))
        elif self.bias != "none":
            terms.append(self.weights([self.heads, 1, self.keys] if self.bias == "head" else sides))
        if self.miss == "dark_row":
            terms.append(self.store(np.where(np.arange(self.length) == 1, LOWEST, 0)[:, None]))
        return terms

    def repeated(self, x):
        x = self.node("Expand", self.node("Unsqueeze", x, self.ints([2])), self.ints([self.group, 1, 1]))
        return self.reshape(x, self.heads, self.keys, self.size)

    def attention(self, x):
        q, k, v = (self.transpose(y, 0, 2, 1, 3) for y in self.projected(x))
        if self.rotary != "none":
            angles = self.noise([self.keys, self.size // 2])
            q = self.rotated(q, self.heads, angles[: self.length])
            k = self.rotated(k, self.kv_heads, angles + (self.rotary == "unequal"))
        terms, (bias, mask) = self.additions(), self.padding() if self.mask != "none" else (None, None)
        if self.form == "operator":
            return self.operator(q, k, v, terms, bias, mask)
        y = self.written_out(q, self.repeated(k), self.repeated(v), terms, bias, mask)
        return self.reshape(self.transpose(y, 0, 2, 1, 3), self.length, self.width)

    def operator(self, q, k, v, terms, bias, mask):
        attributes = self.some(scale=0.3)
        if (
            self.causal == "table"
            and self.keys == self.length
            or self.causal == "off_by_one"
            and self.maybe()
        ):
            attributes["is_causal"], terms = 1, terms[1:]
        total = mask
        if terms or not mask or "is_causal" in attributes:  # There, the evaluator turns booleans into NaN.
            terms += [bias] * bool(bias)
            total = terms and self.node("Sum", self.store(np.zeros([self.length, self.keys])), *terms)
        if self.maybe():
            y = self.node("Attention", q, k, v, total, **attributes)
            return self.reshape(self.transpose(y, 0, 2, 1, 3), self.length, self.width)
        q, k, v = (
            self.node("Reshape", self.transpose(y, 0, 2, 1, 3), self.ints([0, 0, -1])) for y in (q, k, v)
        )
        attributes |= {"q_num_heads": self.heads, "kv_num_heads": self.kv_heads}
        return self.node("Attention", q, k, v, total, **attributes)

    def written_out(self, q, k, v, terms, bias, mask):
        def product(a, b, rows, inner, columns):
            if self.form != "flat":
                return self.node("MatMul", a, b)
            y = self.node("MatMul", self.reshape(a, rows, inner), self.reshape(b, inner, columns))
            return self.reshape(y, self.heads, rows, columns)

        k, scales_first = self.transpose(k, 0, 1, 3, 2), self.maybe()
        if scales_first:
            q, k = (self.node("Mul", y, self.store(self.size**-0.25)) for y in (q, k))
        scores = product(q, k, self.length, self.size, self.keys)
        if not scales_first:
            scores = self.node("Div", scores, self.store(self.choice([self.size**0.5, 3])))
        scores = self.spoiled(scores)
        for term in terms:
            scores = self.node("Add", *self.sample([scores, term], 2))
        if self.mask == "filled":
            scores = self.node("Where", self.node("Not", mask), self.store(LOWEST), scores)
        elif bias:
            scores = self.node("Add", scores, bias)
        softmax = "LogSoftmax" if self.miss == "log" else "Softmax"
        weights = self.node(softmax, scores, axis=-2 if self.miss == "axis" else -1)
        if self.miss == "guard":
            weights = self.node("Where", self.node("Less", weights, self.store(1e-9)), self.store(0), weights)
        elif self.miss == "gated":
            weights = self.node("Mul", weights, self.weights([self.keys]))
        elif self.guarded:
            weights = self.node("Where", self.node("IsNaN", weights), self.store(0), weights)
        return product(weights, v, self.length, self.keys, self.size)

    def spoiled(self, scores):
        if self.miss in ("low_fill", "shrunk_fill"):
            is_low, earlier = self.miss == "low_fill", self.store(np.tri(self.length, self.keys), bool)
            scores = self.node("Where", earlier, scores, self.store(-1 if is_low else -1e4))
            return scores if is_low else self.node("Mul", scores, self.store(1e-4))
        return self.node({"squashed": "Tanh", "negative": "Neg"}.get(self.miss, "Identity"), scores)


class ShiftedWindows(RandomTransformer):
    """Swin's attention, within the four windows of a rolled image."""

    def __init__(self, name, shift):
        self.shift = shift
        plain = dict.fromkeys(["rotary", "mask", "causal"], "none") | {
            "counts_positions": False,
            "head": "all",
        }
        super().__init__(
            name, length=16, kv_heads=2, group=1, size=8, projection="apart", form="written", **plain
        )

    def rolled(self, x, by):
        for axis in (1, 2) if by else ():
            x = self.node("Concat", self.cut(x, by, 4, axis), self.cut(x, 0, by, axis), axis=axis)
        return x

    def additions(self):
        return []

    def spoiled(self, scores):
        by_window = self.store(self.noise([4, 1, 4, 4]).round().clip(-1, 0) * 3)
        scores = self.reshape(self.node("Add", scores, self.weights([2, 4, 4])), 4, 2, 4, 4)
        return self.reshape(self.node("Add", scores, by_window), 2, 4, 4)

    def attention(self, x):
        def regrouped(y):
            return self.transpose(self.reshape(y, 2, 2, 2, 2, self.width), 0, 1, 3, 2, 4, 5)

        x = regrouped(self.rolled(self.reshape(x, 4, 4, self.width), self.shift))
        self.length = self.keys = 4
        y = regrouped(super().attention(self.reshape(x, 4, self.width)))
        self.length = 16
        return self.reshape(self.rolled(self.reshape(y, 4, 4, self.width), -self.shift), 16, self.width)
