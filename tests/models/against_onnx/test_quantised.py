"""Models with MatMulNBits compute, once imported, what that operator's text says.

Where Python has ONNX Runtime, that computes them too.
"""

import importlib.util
import json
import tempfile
import unittest
from pathlib import Path

import numpy as np
from cases import Case
from interpreter import gemm
from onnx import TensorProto, helper, numpy_helper, save
from sequence_models import CAPACITY, LONGEST, WIDTH, SequenceModel
from test_networks import TOLERANCES, assert_close, import_network, inputs_of, right_outputs, tilesmith


def product(case, x, k, n, **changes):
    """A node with random weights, in any of the forms that ONNX Runtime runs on a CPU."""
    bits, block = case.choice([4, 8]), case.choice([16, 32, 128])
    blocks, random = -(-k // block), np.random.default_rng(case.getrandbits(32))

    def store(values, dtype=np.float32):
        return case.store(values.ravel() if case.maybe(0.3) else values, dtype)

    b = case.store(random.integers(0, 256, (n, blocks, block * bits // 8)), np.uint8)
    scales = store(case.noise((n, blocks), 2 / 2**bits / k**0.5))
    zeros = case.choice(["", "packed", "floating"][: 3 if bits == 4 else 2])
    g_idx = ""
    if bits == 4 and k % block == 0 and case.maybe(0.7):
        g_idx = case.store(random.permutation(k) // block, np.int32)
    if zeros == "packed":
        zeros = store(random.integers(0, 256, (n, -(-blocks * bits // 8))), np.uint8)
    elif zeros == "floating":
        zeros = store(random.uniform(0, 15, (n, blocks)))
    bias = case.store(case.noise(n)) if case.maybe() else ""
    attributes = {"K": k, "N": n, "bits": bits, "block_size": block} | changes
    return case.node("MatMulNBits", x, b, scales, zeros, g_idx, bias, domain="com.microsoft", **attributes)


def tail(case, x, n):
    """What a layer can take into its scales, its bias and its activation."""
    for op in ("Mul", "Add"):
        x = case.node(op, x, case.store(case.noise(n))) if case.maybe() else x
    return case.node("Relu", x) if case.maybe() else x


def model_of(case):
    ((name, x),) = case.feeds.items()
    inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *x.shape[1:]])]
    outputs = [helper.make_tensor_value_info(case.nodes[-1].output[0], TensorProto.FLOAT, None)]
    stored = [numpy_helper.from_array(values, name) for name, values in case.stored.items()]
    opsets = [helper.make_opsetid("", case.opset), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(case.nodes, "quantised", inputs, outputs, stored)
    return helper.make_model(graph, ir_version=10, opset_imports=opsets)


def random_network(name):
    """Its first product reads terms that were transposed, and two more make a residual block."""
    case = Case(name, 21)
    k, n, hidden = 4 * case.choice([5, 16, 64]), case.choice([7, 32, 64]), case.choice([24, 128])
    x = case.node("Transpose", case.input((2, case.choice([1, 3]), 4, k // 4)), perm=[0, 1, 3, 2])
    x = tail(case, product(case, case.node("Reshape", x, case.ints([0, 0, k])), k, n), n)
    y = product(case, tail(case, product(case, x, n, hidden), hidden), hidden, n)
    case.node("Add", x, y)
    return case


class QuantisedDecoder(SequenceModel):
    def linear(self, x, width):
        return product(self, x, WIDTH, width)


def expected(case):
    return right_outputs(model_of(case), case.feeds)


class Quantised(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def nodes_of(self, case):
        save(model_of(case), self.folder / "m.onnx")
        done = tilesmith(self.folder, "import", "m.onnx", "--out", "m.toml", "--force", "--json", "--weights")
        self.assertEqual(done.returncode, 0, done.stderr)
        return json.loads(done.stdout)

    def assert_checks(self):
        done = tilesmith(self.folder, "check", "m.toml")
        self.assertEqual(done.returncode, 0, done.stderr)

    @unittest.skipUnless(importlib.util.find_spec("onnxruntime"), "needs Python's onnxruntime")
    def test_onnx_runtime_reads_the_operator_alike(self):
        import onnxruntime

        for case in (random_network(f"net{number}") for number in range(40)):
            # On a CPU, ONNX Runtime 1.32 takes 8 for packed zero points if there is a g_idx too.
            pairs = (node.input[3:5] for node in case.nodes if len(node.input) > 4)
            if any(zeros and g_idx and case.stored[zeros].dtype == np.uint8 for zeros, g_idx in pairs):
                continue
            session = onnxruntime.InferenceSession(model_of(case).SerializeToString())
            assert_close(session.run(None, case.feeds), expected(case), TOLERANCES["f32"])

    def test_a_network_computes_what_its_nodes_do(self):
        seen = set()
        for number in range(12):
            case, dtype = random_network(f"net{number}"), ["f32", "f16", "tf32"][number % 3]
            with self.subTest(case=case.name):
                network = import_network(self.folder, model_of(case), "--dtype", dtype)
                outputs = network.outputs(network.run(list(case.feeds.values())))
                assert_close(outputs, expected(case), TOLERANCES["f16" if dtype == "f16" else "f32"])
                steps = [network.layers[step["layer"]] for step in network.table["steps"]]
                self.assertEqual(sum("weight_dtype" in layer for layer in steps), 3)
                seen |= {key for layer in steps for key in layer}
        self.assertLessEqual({"g_idx", "zero_points", "bias", "residual", "activation"}, seen)
        self.assert_checks()

    def test_a_decoder_runs_at_any_length_with_its_cache(self):
        case = QuantisedDecoder(has_cache=True, causal=True, positions="rotary")
        network = import_network(
            self.folder, case.model(), "--cache", str(CAPACITY), "--max-length", str(LONGEST)
        )
        self.assert_checks()

        def step(inputs, caches):
            tensors = network.run(inputs_of(network, inputs) + caches)
            return network.outputs(tensors), network.outputs(tensors, "cache")

        for outputs, right in case.decode([3, 1], step, right_outputs):
            assert_close(outputs, right, TOLERANCES["f32"])

    def test_a_layer_computes_what_its_nodes_do(self):
        for number in range(12):
            case = Case(f"layer{number}", 21)
            k, n = case.choice([20, 64, 256]), case.choice([1, 7, 32])
            tail(case, product(case, case.input((1, 3, k)), k, n), n)
            with self.subTest(case=case.name):
                summary = self.nodes_of(case)
                self.assertLessEqual({node["status"] for node in summary["nodes"]}, {"tuned", "fused"})
                (layer,), (x,), (right,) = summary["layers"], case.feeds.values(), expected(case)
                buffers = {name: np.load(self.folder / file) for name, file in layer["files"].items()}
                y = gemm(layer, {"a": x, **buffers}).reshape(right.shape).astype(np.float32)
                assert_close([y], [right], TOLERANCES["f32"])
                self.assert_checks()

    def test_what_no_gemm_computes_is_named(self):
        for changes, reason in [
            ({"bits": 2}, "have 2 bits"),
            ({"block_size": 24}, "block_size is not a power of two"),
            ({"block_size": 512}, "the shape of its B"),
            ({"K": 255}, "does not have K columns"),
            ({"block_size": 0}, "its block_size is missing"),
            ({"weight_prepacked": 1}, "prepacked"),
            ({"transB": 1}, "'transB' is not supported"),
        ]:
            case = Case("odd", 21)
            product(case, case.input((1, 256)), 256, 8, **changes)
            with self.subTest(**changes):
                save(model_of(case), self.folder / "m.onnx")
                for flags in ([], ["--network"]):
                    done = tilesmith(self.folder, "import", "m.onnx", "--out", "m.toml", "--force", *flags)
                    self.assertNotEqual(done.returncode, 0)
                    self.assertIn(reason, " ".join((done.stdout + done.stderr).split()))
