"""A transformer layer whose length is symbolic, with or without the keys and values of earlier tokens."""

import numpy as np
from cases import Case
from onnx import TensorProto, helper, numpy_helper

LONGEST, CAPACITY = 16, 40
VOCABULARY, HEADS, KV_HEADS, SIZE = 11, 4, 2, 8
WIDTH = HEADS * SIZE
RUNTIME = "com.microsoft"
TOKENS = {"first": 0, "last": -1, "fourth": 3, "last_but_one": -2}
CACHES = ("past.key", "past.value")


class SequenceModel(Case):
    has_cache = causal = takes_positions = False
    is_masked, positions, bias, form, head = True, "table", "none", "written", "all"
    norm, mlp, turn = "LayerNormalization", "none", 1

    def __init__(self, **choices):
        super().__init__("sequence", 23)
        self.__dict__.update(choices)
        self.sides = {"input_ids": ["batch", "length"]}
        self.length = self.node("Shape", "input_ids", start=1)
        past = self.node("Shape", CACHES[0], start=2, end=3) if self.has_cache else self.ints([0])
        self.past, self.total = past, self.node("Add", past, self.length)
        self.places = self.counting(past, self.total)
        if self.is_masked:
            self.sides["attention_mask"] = ["batch", "total" if self.has_cache else "length"]
        if self.takes_positions:
            self.sides["position_ids"] = ["batch", "length"]
        self.sides |= dict.fromkeys(CACHES * self.has_cache, ["batch", KV_HEADS, "past", SIZE])

        x = self.embedding()
        x = self.after_attention(x, self.linear(self.attention(self.normalised(x)), WIDTH))
        if self.head in TOKENS:
            x = self.node("Gather", x, self.ints(TOKENS[self.head]), axis=1)
        elif self.head == "mean":  # Of the tokens that are shown, as a sentence's embedding is.
            shown = self.node("Cast", self.widened("attention_mask", 2), to=TensorProto.FLOAT)
            parts = self.node("Mul", x, shown), shown
            x = self.node("Div", *(self.node("ReduceSum", y, self.ints([1]), keepdims=0) for y in parts))
        elif self.head == "max":
            x = self.node("ReduceMax", x, self.ints([1]), keepdims=0)
        elif self.head == "scaled":
            x = self.node("Div", x, self.node("Sqrt", self.node("Cast", self.length, to=TensorProto.FLOAT)))
        elif self.head == "doubled_once":  # At a count that no import looks at.
            is_two = self.node("Equal", self.total, self.ints([2]))
            x = self.node("Mul", x, self.node("Where", is_two, self.store(2), self.store(1)))
        self.results = {"y": self.linear(x, 8)} | (self.presents if self.has_cache else {})

    def counting(self, first, end):
        return self.node("Range", self.node("Squeeze", first), self.node("Squeeze", end), self.ints(1))

    def linear(self, x, width):
        return self.node("MatMul", x, self.store(self.noise([WIDTH, width], WIDTH**-0.5)))

    def normalised(self, x):
        return self.node(self.norm, x, self.store(1 + self.noise([WIDTH], 0.1)))

    def after_attention(self, x, y):
        x = self.node("Add", x, y)
        return self.normalised(x if self.mlp == "none" else self.feed_forward(x))

    def feed_forward(self, x):
        h = self.normalised(x)
        if self.mlp == "after_norm":
            return self.node("Add", h, self.linear(self.node("Gelu", self.linear(h, WIDTH)), WIDTH))
        first, second = self.linear(h, WIDTH), self.linear(h, WIDTH)
        gate, up = (first, second) if self.mlp == "gate_first" else (second, first)
        return self.node("Add", x, self.linear(self.node("Mul", self.node("Gelu", gate), up), WIDTH))

    def widened(self, x, *axes):
        return self.node("Unsqueeze", x, self.ints(axes))

    def embedding(self):
        x = self.node("Gather", self.store(self.noise([VOCABULARY, WIDTH])), "input_ids")
        table, places = self.store(self.noise([CAPACITY, WIDTH])), self.places
        if self.positions == "rotary":
            return x
        if self.positions == "sliced":
            return self.node("Add", x, self.node("Slice", table, self.past, self.total))
        if self.positions == "from_end":
            places = self.node("Sub", self.length, places)
        elif self.positions in ("Min", "Div", "Mod"):
            places = self.node(self.positions, places, self.ints(8))
        elif self.positions == "stretched":  # As dynamic NTK scaling does.
            rows, total = (
                self.node("Cast", each, to=TensorProto.FLOAT)
                for each in (self.counting(self.ints([0]), self.total), self.total)
            )
            table = self.node(
                "Mul", self.widened(self.node("Div", rows, total), 1), self.store(self.noise([WIDTH]))
            )
            places = "position_ids"
        elif self.positions == "from_mask":
            counts = self.node("CumSum", "attention_mask", self.ints(1))
            places = self.node("Slice", counts, self.ints([-1]), self.ints([2**62]), self.ints([1]))
        return self.node("Add", x, self.node("Gather", table, places))

    def rotation(self):
        """As a Llama computes it."""
        places = "position_ids" if self.takes_positions else self.widened(self.places, 0)
        places = self.node("Cast", self.widened(places, 1), to=TensorProto.FLOAT)
        angles = self.node("MatMul", self.store(0.3 ** np.arange(SIZE // 2).reshape(1, -1, 1)), places)
        angles = self.node("Transpose", angles, perm=[0, 2, 1])
        angles = self.node("Concat", angles, angles, axis=-1)
        cos, sin = (self.widened(self.node(op, angles), 1) for op in ("Cos", "Sin"))

        def rotate(x):
            first, second = (
                self.node("Slice", x, *(self.ints([each]) for each in (start, start + SIZE // 2, 3)))
                for start in (0, SIZE // 2)
            )
            halves = (self.node("Neg", second), first) if self.turn > 0 else (second, self.node("Neg", first))
            turned = self.node("Concat", *halves, axis=3)
            return self.node("Add", self.node("Mul", x, cos), self.node("Mul", turned, sin))

        return rotate

    def addition(self):
        """What is added to the scores."""
        ahead = self.node("Sub", self.counting(self.ints([0]), self.total), self.widened(self.places, 1))
        zero, lowest = self.store(0), self.store(-1e9)
        total = self.node(
            "Where", self.node("Greater", ahead, self.ints(0 if self.causal else 99)), lowest, zero
        )
        if self.bias == "window":
            total = self.node("Where", self.node("Less", ahead, self.ints(-8)), lowest, total)
        elif self.bias == "prefix":  # Every query sees the first keys.
            keys = self.counting(self.ints([0]), self.total)
            total = self.node("Where", self.node("Less", keys, self.ints(2)), zero, total)
        elif self.bias == "relative":
            total = self.node("Gather", self.store(self.noise([CAPACITY])), self.node("Abs", ahead))
        if not self.is_masked:
            return total
        if self.form == "summed":  # As Transformers 4 joins the two masks.
            shown = self.node("Cast", self.widened("attention_mask", 1, 2), to=TensorProto.FLOAT)
            return self.node("Where", self.node("Equal", self.node("Add", total, shown), zero), lowest, total)
        if self.form == "inverted":  # As it spreads a padding mask over the queries.
            spread = self.node("Expand", self.widened("attention_mask", 1, 2), self.node("Shape", total))
            gap = self.node("Sub", self.store(1), self.node("Cast", spread, to=TensorProto.FLOAT))
            return self.node(
                "Add", total, self.node("Where", self.node("Cast", gap, to=TensorProto.BOOL), lowest, gap)
            )
        shown = self.node("Cast", self.widened("attention_mask", 1, 2), to=TensorProto.BOOL)
        return self.node("Add", total, self.node("Where", shown, zero, lowest))

    def attention(self, x):
        def heads(count):
            y = self.node("Reshape", self.linear(x, count * SIZE), self.ints([0, 0, count, SIZE]))
            return self.node("Transpose", y, perm=[0, 2, 1, 3])

        def repeated(y):
            y = self.node("Expand", self.widened(y, 2), self.ints([HEADS // KV_HEADS, 1, 1]))
            return self.node("Reshape", y, self.ints([0, HEADS, -1, SIZE]))

        q, k, v = heads(HEADS), heads(KV_HEADS), heads(KV_HEADS)
        if self.positions == "rotary":
            q, k = map(self.rotation(), (q, k))
        if self.form == "operator":
            inputs = q, k, v, self.addition(), *CACHES * self.has_cache
            self.node("Attention", *inputs, outputs=3 if self.has_cache else 1)
            y, *kept = self.nodes[-1].output
        else:
            pasts = zip(CACHES, (k, v))
            k, v = kept = (
                [self.node("Concat", *pair, axis=-2) for pair in pasts] if self.has_cache else (k, v)
            )
            scores = self.node("MatMul", q, self.node("Transpose", repeated(k), perm=[0, 1, 3, 2]))
            scores = self.node("Add", self.node("Mul", scores, self.store(SIZE**-0.5)), self.addition())
            y = self.node("MatMul", self.node("Softmax", scores), repeated(v))
        self.presents = dict(zip(("present.key", "present.value"), kept))
        return self.node("Reshape", self.node("Transpose", y, perm=[0, 2, 1, 3]), self.ints([0, 0, WIDTH]))

    def model(self):
        inputs = [
            helper.make_tensor_value_info(
                name, TensorProto.FLOAT if name in CACHES else TensorProto.INT64, sides
            )
            for name, sides in self.sides.items()
        ]
        ends = [helper.make_node("Identity", [tensor], [name]) for name, tensor in self.results.items()]
        outputs = [helper.make_empty_tensor_value_info(name) for name in self.results]
        stored = [numpy_helper.from_array(values, name) for name, values in self.stored.items()]
        graph = helper.make_graph(self.nodes + ends, "sequence", inputs, outputs, stored)
        return helper.make_model(
            graph,
            ir_version=10,
            opset_imports=[helper.make_opsetid("", self.opset), helper.make_opsetid(RUNTIME, 1)],
        )

    def tokens(self, batch, length, past=0):
        """Random inputs, but for the caches. Every query sees key 0."""
        random = np.random.default_rng(self.getrandbits(32))
        feeds = {
            "input_ids": random.integers(VOCABULARY, size=(batch, length)),
            "attention_mask": random.integers(2, size=(batch, past + length))
            | (np.arange(past + length) == 0),
            "position_ids": np.arange(past, past + length) + np.arange(batch)[:, None],
        }
        return {name: values for name, values in feeds.items() if name in self.sides}

    def decode(self, lengths, step, run_model):
        """Gives the outputs and caches of each `step(inputs, caches)`, with the right ones.

        The items start with 0 and 6 tokens. What lies beyond those in the caches must never be read.
        """
        pasts, model = np.array([[0], [6]], np.int32), self.model()
        kept = [[self.noise([1, KV_HEADS, past, SIZE]) for _ in CACHES] for (past,) in pasts]
        caches = [np.full([len(pasts), KV_HEADS, CAPACITY, SIZE], np.nan, np.float32) for _ in CACHES]
        for item, parts in enumerate(kept):
            for cache, part in zip(caches, parts):
                cache[item, :, : part.shape[2]] = part[0]
        for length in lengths:
            items = [self.tokens(1, length, past) for (past,) in pasts]
            right = [run_model(model, feeds | dict(zip(CACHES, parts))) for feeds, parts in zip(items, kept)]
            kept = [outputs[1:] for outputs in right]
            for feeds in items if self.is_masked else ():
                mask = feeds["attention_mask"]
                feeds["attention_mask"] = np.pad(
                    mask, [(0, 0), (0, CAPACITY - mask.shape[1])], constant_values=1
                )
            inputs = {name: np.concatenate([feeds[name] for feeds in items]) for name in items[0]}
            (y,), caches = step(inputs | {"past_length": pasts}, caches)
            pasts = pasts + length
            for item, (past,) in enumerate(pasts):
                assert all(np.isnan(cache[item, :, past:].astype(float)).all() for cache in caches)
                yield [y[item, None], *(cache[item, None, :, :past] for cache in caches)], right[item]


class RuntimeDecoder(SequenceModel):
    """A decoder in ONNX Runtime's own operators. It has the weights of a like `SequenceModel`."""

    def after_attention(self, x, y):
        op = (
            "SkipLayerNormalization"
            if self.norm == "LayerNormalization"
            else "SkipSimplifiedLayerNormalization"
        )
        return self.node(op, y, x, self.store(1 + self.noise([WIDTH], 0.1)), epsilon=1e-5, domain=RUNTIME)

    def attention(self, x):
        q, k, v = (self.linear(x, count * SIZE) for count in (HEADS, KV_HEADS, KV_HEADS))
        angles = np.arange(CAPACITY)[:, None] * 0.3 ** np.arange(SIZE // 2)
        tables = [self.store(np.cos(angles)), self.store(np.sin(angles))]
        if self.takes_positions:
            q, k = (self.node("RotaryEmbedding", y, "position_ids", *tables, domain=RUNTIME) for y in (q, k))
            tables = []
        else:
            q, k, v = self.node("Concat", q, k, v, axis=-1), "", ""
        self.sides["attention_mask"] = ["batch", "total"]
        last = self.node(
            "Sub", self.node("ReduceSum", "attention_mask", self.ints([1]), keepdims=0), self.ints(1)
        )
        lengths = (
            self.node("Cast", y, to=TensorProto.INT32) for y in (last, self.node("Squeeze", self.total))
        )
        heads = {"num_heads": HEADS, "kv_num_heads": KV_HEADS, "do_rotary": int(bool(tables))}
        self.node(
            "GroupQueryAttention", q, k, v, *CACHES, *lengths, *tables, outputs=3, domain=RUNTIME, **heads
        )
        y, *kept = self.nodes[-1].output
        self.presents = dict(zip(("present.key", "present.value"), kept))
        return y
