"""An imported network, with its written weights, computes what ONNX's reference evaluator does."""

import collections
import os
import subprocess
import tempfile
import unittest
import warnings
from pathlib import Path

import numpy as np
from cases import TILESMITH, Case
from cases import model_of as fixed_model_of
from corrections import CORRECTED
from interpreter import Network
from onnx import TensorProto, printer, save
from onnx.reference import ReferenceEvaluator
from random_networks import RandomNetwork, model_of, side_by_side
from random_transformers import NEAR_MISSES, RandomTransformer, ShiftedWindows
from sequence_models import CAPACITY, LONGEST, RuntimeDecoder, SequenceModel

COUNT = int(os.environ.get("TILESMITH_IMPORT_NETWORKS", "60"))
TOLERANCES = {"f32": 5e-5, "f16": 2e-2, "bf16": 8 * 2e-2}  # As shares of an output's largest value.


def tilesmith(folder, *arguments):
    return subprocess.run([TILESMITH, *arguments], cwd=folder, capture_output=True, text=True)


def import_network(folder, model, *flags):
    save(model, folder / "m.onnx")
    done = tilesmith(folder, "import", "m.onnx", "--network", "--out", "m.toml", "--force", *flags)
    assert done.returncode == 0, done.stderr
    return Network(folder / "m.toml")


def right_outputs(model, feeds):
    with warnings.catch_warnings(action="ignore"):
        return ReferenceEvaluator(model, new_ops=CORRECTED).run(None, feeds)


def inputs_of(network, feeds):
    by_name = {name.replace(".", "_"): values for name, values in feeds.items()}
    return [by_name[name] for name in network.table["inputs"]]


def assert_close(outputs, right, tolerance):
    for values, expected in zip(outputs, right, strict=True):
        assert values.dtype == expected.dtype, values.dtype
        atol = tolerance * max(1, abs(expected).max())
        np.testing.assert_allclose(values, expected, rtol=0, atol=atol, equal_nan=False, strict=True)


class Networks(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def test_random_networks_compute_what_their_nodes_do(self):
        variants = [("f32", "--layout", "nhwc"), ("f16",), ("f32",), ("f16", "--layout", "nchw"), ("bf16",)]
        seen = collections.Counter()
        for number in range(COUNT):
            case, flags = RandomNetwork(f"net{number}"), variants[number % len(variants)]
            model = model_of([case])
            with self.subTest(case=case.name, flags=flags):
                try:
                    network = import_network(self.folder, model, "--dtype", *flags)
                    tensors = network.run(inputs_of(network, case.feeds))
                    assert_close(
                        network.outputs(tensors), right_outputs(model, case.feeds), TOLERANCES[flags[0]]
                    )
                except Exception as error:
                    error.add_note(printer.to_text(model.graph).partition(">\n{")[2])
                    raise
                for layer in network.layers.values():
                    seen.update(
                        [layer["plugin"], *layer, *(key for x in layer.get("inputs", []) for key in x)]
                    )
        # Fusing nothing would also be right.
        for (
            key
        ) in "gemm mlp norm pool input_layout residual epilogue out_dtype concat strides resize pad".split():
            self.assertGreater(seen[key], 0, key)

    def test_the_plugins_take_every_step(self):
        save(side_by_side("all", COUNT // 5, channels=(3, 8, 12, 16))[0], self.folder / "m.onnx")
        done = tilesmith(self.folder, "check", "m.onnx", "--batch", "3", "--dtype", "f16")
        self.assertEqual(done.returncode, 0, done.stderr)


class Transformers(unittest.TestCase):
    PLAIN = {"projection": "apart", "rotary": "none", "mask": "none", "causal": "none", "bias": "none"}
    PLAIN |= {"form": "written", "counts_positions": False, "head": "all", "gated": False}

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def steps_of(self, case, dtype="f32"):
        """The layer of each step, once the network has given the right outputs."""
        model = model_of([case])
        network = import_network(self.folder, model, "--dtype", dtype)
        tensors = network.run(inputs_of(network, case.feeds))
        assert_close(network.outputs(tensors), right_outputs(model, case.feeds), TOLERANCES[dtype])
        return [network.layers[step["layer"]] for step in network.table["steps"]]

    def plugins_of(self, case):
        return " ".join(layer["plugin"] for layer in self.steps_of(case))

    def attention_of(self, case, dtype="f32"):
        (layer,) = (layer for layer in self.steps_of(case, dtype) if layer["plugin"] == "attention")
        return layer

    def test_each_attention_is_one_step_with_the_right_masks(self):
        for number in range(COUNT // 2):
            case = RandomTransformer(f"transformer{number}")
            with self.subTest(**{key: x for key, x in vars(case).items() if isinstance(x, (str, int))}):
                layer = self.attention_of(case, ["f32", "f32", "f16"][number % 3])
                self.assertEqual(layer.get("kv_heads", layer["heads"]), case.kv_heads)
                self.assertEqual(layer["head_size"], 8 if layer["dtype"] == "f16" else case.size)
                # Heads that are widened after their rotation stay apart.
                rotates_alike = case.rotary != "unequal" and layer["head_size"] == case.size
                packs = case.projection != "cross" and (case.rotary == "none" or rotates_alike)
                self.assertEqual("packed" in layer, packs)
                if case.bias == "input" or case.mask == "floats":
                    self.assertIn("batch", layer["bias"])
                elif case.causal != "off_by_one":
                    self.assertEqual("mask" in layer, case.mask != "none")
                    self.assertEqual("causal" in layer, case.causal != "none")
                    axes = {"head": ["head"] * (case.heads > 1) + ["key"], "query": ["query", "key"]}
                    self.assertEqual(layer.get("bias"), axes.get(case.bias))

    def test_near_misses_stay_as_they_are_written(self):
        for miss in NEAR_MISSES:
            with self.subTest(miss=miss):
                self.assertNotIn(
                    "attention", self.plugins_of(RandomTransformer(miss, **self.PLAIN, miss=miss))
                )

    def test_a_layer_has_no_needless_step(self):
        encoder = RandomTransformer("encoder", **self.PLAIN | {"mask": "scaled"})
        self.assertEqual(
            self.plugins_of(encoder), "pointwise norm pointwise gemm attention gemm norm gemm gemm norm gemm"
        )
        for rotary in ("halves", "pairs", "operator"):
            decoder = self.PLAIN | {"rotary": rotary, "group": 2, "causal": "table", "gated": True}
            self.assertEqual(
                self.plugins_of(RandomTransformer("decoder", **decoder)),
                "pointwise norm gemm pointwise attention gemm norm gemm gemm gemm norm gemm",
            )

    def test_windows_take_one_copy_each_way(self):
        for shift in (0, 1):
            steps = self.steps_of(ShiftedWindows("windows", shift))
            self.assertEqual(
                [layer["plugin"] for layer in steps].count("pointwise"), 3
            )  # With the embedding.
            self.assertEqual((steps[4]["batch"], steps[4]["bias_period"]), (4, 4))

    def test_only_the_class_token_is_computed_after_the_last_attention(self):
        steps = self.steps_of(RandomTransformer("classifier", **self.PLAIN | {"head": "first"}))
        rows = [layer["m"] for layer in steps if layer["plugin"] == "gemm"]
        self.assertEqual([m > 1 for m in rows], [True, False, False, False, False])

    def test_a_query_that_sees_no_key_gives_zeros(self):
        case = RandomTransformer("dark", **self.PLAIN | {"mask": "boolean"}, hidden=-np.inf, guarded=True)
        (mask,) = (values for values in case.feeds.values() if values.dtype == bool)
        mask[1] = False
        self.assertTrue(self.attention_of(case)["mask"])

    def small_case(self, build):
        case = Case("small", 24)
        case.exact_batch = False
        case.outputs = [build(case)]
        return case

    def test_heads_that_the_caller_gives_apart_are_not_transposed(self):
        case = self.small_case(
            lambda c: c.node("Attention", *(c.input([2, 3, 5, 4]) for _ in "qkv"), is_causal=1)
        )
        self.assertEqual(self.plugins_of(case), "attention")

    def test_a_norm_between_casts_is_one_step(self):
        def build(c):
            x = c.node("Cast", c.feed(c.noise([2, 3, 8]).astype(np.float16)), to=TensorProto.FLOAT)
            mean = c.node("ReduceMean", c.node("Mul", x, x), c.ints([-1]))
            y = c.node("Div", x, c.node("Sqrt", c.node("Add", mean, c.store(1e-6))))
            y = c.node("Cast", y, to=TensorProto.FLOAT16)
            return c.node("Mul", y, c.store(c.noise([8]), np.float16))

        network = import_network(self.folder, model_of([self.small_case(build)]))
        self.assertEqual([layer["plugin"] for layer in network.layers.values()], ["norm"])

    def test_a_gather_of_constants_takes_no_step(self):
        for axis, sides in enumerate(([3, 4, 5], [2, 6, 5], [2, 4, 7])):
            case = Case(f"gather{axis}", 23)
            picks = np.random.default_rng(axis).integers(-2, 2, sides)
            table = case.node(
                "GatherElements", case.store(case.noise([2, 4, 5])), case.ints(picks), axis=axis
            )
            case.node("Add", case.input([1, *sides]), table)
            network = import_network(self.folder, model := fixed_model_of([case]))
            (layer,) = network.layers.values()
            self.assertFalse(any("gather" in each for each in layer["inputs"]))
            outputs = network.outputs(network.run(inputs_of(network, case.feeds)))
            assert_close(outputs, right_outputs(model, case.feeds), TOLERANCES["f32"])

    def test_what_the_plugin_lacks_is_named(self):
        def scores(c, x):
            return c.node("MatMul", x, c.node("Transpose", x, perm=[0, 2, 1]))

        for words, build in {
            "softcap": lambda c: c.node("Attention", *[c.input([2, 3, 5, 4])] * 3, softcap=2.0),
            "no plugin takes its input": lambda c: c.node(
                "Attention", *[c.input([2, 3, 5, 4])] * 3, "", "", "", c.ints([5, 5])
            ),
            "2^24 terms": lambda c: c.node("Softmax", scores(c, c.input([2, 1024, 32]))),
        }.items():
            save(model_of([self.small_case(build)]), self.folder / "m.onnx")
            done = tilesmith(self.folder, "check", "m.onnx")
            self.assertEqual(done.returncode, 2)
            self.assertIn(words, done.stderr)

    def test_an_input_without_a_batch_axis_gets_a_note(self):
        case = Case("shared", 23)
        case.node("Add", case.input([1, 8]), case.input([8]))
        save(fixed_model_of([case]), self.folder / "m.onnx")
        done = tilesmith(self.folder, "check", "m.onnx", "--batch", "4")
        self.assertEqual(done.stderr.count("one copy for each item"), 1, done.stderr)

    def test_the_plugins_take_every_step(self):
        cases = [RandomTransformer(f"all{number}") for number in range(COUNT // 6)]
        save(model_of([*cases, ShiftedWindows("windows", 1)]), self.folder / "m.onnx")
        done = tilesmith(self.folder, "check", "m.onnx", "--batch", "3", "--dtype", "f16")
        self.assertEqual(done.returncode, 0, done.stderr)


class Sequences(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def imported(self, case, *flags):
        network = import_network(self.folder, case.model(), *flags)
        done = tilesmith(self.folder, "check", "m.toml")
        self.assertEqual(done.returncode, 0, done.stderr)
        return network

    def test_one_network_serves_every_length(self):
        for choices in (
            {"form": "inverted"},
            {"head": "mean"},
            {"positions": "rotary", "causal": True, "head": "last"},
            {"head": "first", "bias": "relative", "form": "operator"},
        ):
            case = SequenceModel(**choices)
            network = self.imported(case, "--length", "4,9", "--max-length", str(LONGEST), "--batch", "1,2")
            for batch, length in ((1, 1), (3, 2), (2, 11), (1, LONGEST)):
                with self.subTest(**choices, length=length):
                    feeds = case.tokens(batch, length)
                    outputs = network.outputs(network.run(inputs_of(network, feeds)))
                    assert_close(outputs, right_outputs(case.model(), feeds), TOLERANCES["f32"])

    def test_a_cache_is_updated_in_place(self):
        llama = {"positions": "rotary", "is_masked": False, "norm": "RMSNormalization"}
        for spelling, choices, lengths in (
            (SequenceModel, {"positions": "rotary", "form": "summed"}, [5, 1, 3, 1]),
            (SequenceModel, {"positions": "rotary", "takes_positions": True, "form": "operator"}, [1, 1, 1]),
            (SequenceModel, {"form": "operator"}, [2, LONGEST, 1]),
            (SequenceModel, {"is_masked": False}, [1, 1, 1]),
            (RuntimeDecoder, llama, [3, 1]),
            (RuntimeDecoder, llama | {"takes_positions": True, "norm": "LayerNormalization"}, [1, 4]),
        ):
            with self.subTest(spelling.__name__, **choices):
                case, written = (
                    each(has_cache=True, causal=True, **choices) for each in (SequenceModel, spelling)
                )
                free = ["--max-length", str(LONGEST)] * (max(lengths) > 1)
                network = self.imported(written, "--cache", str(CAPACITY), *free)
                self.assertEqual(network.table["outputs"], ["y"])

                def step(inputs, caches, network=network):
                    tensors = network.run(inputs_of(network, inputs) + caches)
                    return network.outputs(tensors), network.outputs(tensors, "cache")

                for outputs, right in case.decode(lengths, step, right_outputs):
                    assert_close(outputs, right, TOLERANCES["f32"])

    def test_angles_keep_their_digits_in_a_narrow_type(self):
        case = SequenceModel(has_cache=True, causal=True, positions="rotary", takes_positions=True)
        network = self.imported(case, "--cache", str(CAPACITY), "--dtype", "bf16")
        feeds = case.tokens(1, 1, CAPACITY - 1) | {"past_length": np.array([[3]], np.int32)}
        caches = [np.zeros([1, *network.table["shapes"][name]]) for name in network.table["cache"]]
        feeds["attention_mask"][:] = 1
        near, far = (
            network.outputs(
                network.run(inputs_of(network, feeds | {"position_ids": np.array([[at]])}) + caches), "cache"
            )[0]
            for at in (4096, 4097)
        )
        self.assertGreater(abs(near.astype(float) - far.astype(float)).max(), 0.1)

    def test_what_would_be_wrong_at_other_sizes_is_refused(self):
        free, cached = ["--max-length", str(LONGEST)], ["--cache", str(CAPACITY)]
        decoder = {"has_cache": True, "causal": True}
        for choices, flags, words in (
            ({"head": "max"}, free, "it works along the tokens"),
            ({"head": "scaled"}, free, "its constants change with the length"),
            ({"positions": "from_end"}, free, "its constants change with the length"),
            ({"head": "fourth"}, free, "a call of one token does not have"),
            ({"head": "last_but_one"}, free, "a call of one token does not have"),
            ({"head": "doubled_once"}, free, "the Equal"),
            (decoder | {"head": "doubled_once"}, cached, "the Equal"),
            *((decoder | {"positions": op}, cached, f"the {op}") for op in ("Min", "Div", "Mod")),
            (decoder | {"positions": "stretched", "takes_positions": True}, cached, "the Div"),
            (decoder | {"bias": "prefix"}, cached + free, "depend on the number of tokens"),
            ({"bias": "window"}, free, "its masks or its number of keys"),
            ({}, ["--length", "20", "--max-length", "9"], "--max-length must be at least 20"),
            ({}, cached, "no input is of the shape"),
            (decoder | {"bias": "window"}, cached, "has a bias, a window"),
            (decoder | {"positions": "from_mask"}, cached, "it works along the cached tokens"),
            (decoder | {"positions": "sliced"}, cached, "must be a constant here"),
        ):
            with self.subTest(**choices):
                save(SequenceModel(**choices).model(), self.folder / "m.onnx")
                done = tilesmith(self.folder, "check", "m.onnx", *flags)
                self.assertEqual(done.returncode, 2)
                self.assertIn(words, done.stderr)
