"""Each fused step of an imported network computes what the steps that it replaces do."""

import collections
import subprocess
import tempfile
import unittest
from pathlib import Path

import interpreter
import numpy as np
import random_networks as pieces
from cases import TILESMITH
from interpreter import ACTIVATIONS
from sequence_models import SequenceModel
from test_networks import import_network, inputs_of


def linear(x, buffers, name):
    bias = buffers.pop(f"{name}_bias")
    return x @ buffers.pop(f"{name}_w").reshape(len(bias), -1).T + bias


def depthwise(layer, x, buffers):
    """From and to [batch, height, width, channels]."""
    size = layer["filter_size"]
    geometry = layer.get("stride", 1), layer.get("padding", size // 2), 1
    patches = interpreter.windows(x.transpose(0, 3, 1, 2), size, *geometry, 0)
    sums = np.einsum("nchwrs,crs->nhwc", patches, buffers.pop("depthwise_w").reshape(-1, size, size))
    return sums + buffers.pop("depthwise_bias")


def images(layer, buffers):
    return buffers.pop("x").reshape(-1, layer["height"], layer["width"], layer["channels"])


def stem_patches(layer, buffers, *geometry):
    """As [batch, height, width, terms]."""
    sides = layer["channels"], layer["height"], layer["width"]
    x = interpreter.images(buffers.pop("x"), layer.get("input_layout", "nhwc"), *sides)
    patches = interpreter.windows(x, *geometry, 1, 0)
    return patches.transpose(0, 2, 3, 4, 5, 1).reshape(len(x), *patches.shape[2:4], -1)


def layer_norm(layer, y, buffers, prefix=""):
    y = (y - y.mean(-1, keepdims=True)) / np.sqrt(y.var(-1, keepdims=True) + layer["epsilon"])
    return y * buffers.pop(f"{prefix}scale") + buffers.pop(f"{prefix}bias")


def gated(layer, y, buffers):
    means = y.mean((1, 2), keepdims=True)
    squeezed = ACTIVATIONS[layer["squeeze_activation"]](linear(means, buffers, "squeeze"))
    return y * ACTIVATIONS[layer["gate_activation"]](linear(squeezed, buffers, "excite"))


def squeeze_excite(layer, buffers):
    return gated(layer, images(layer, buffers), buffers)


def inverted_residual(layer, buffers):
    stem = [layer[key] for key in ("stem_size", "stem_stride", "stem_padding") if key in layer]
    x = stem_patches(layer, buffers, *stem) if stem else images(layer, buffers)
    activate = ACTIVATIONS[layer["activation"]]
    y = activate(linear(x, buffers, "expand")) if layer.get("expand", True) else x
    y = activate(depthwise(layer, y, buffers))
    y = gated(layer, y, buffers) if "squeeze" in layer else y
    y = linear(y, buffers, "project") + (x if layer.get("residual") else 0)
    return ACTIVATIONS[layer.get("out_activation", "none")](y)


def depthwise_norm(layer, buffers):
    return layer_norm(layer, depthwise(layer, images(layer, buffers), buffers), buffers)


def patch_norm(layer, buffers):
    patches = stem_patches(layer, buffers, layer["patch_size"], layer["patch_size"], 0)
    return layer_norm(layer, linear(patches, buffers, "patch"), buffers)


def linear_pair(layer, buffers):
    def add(y, key):
        return y + buffers.pop(key).reshape(y.shape) if layer.get(key) else y

    h = linear(buffers.pop("x").reshape(-1, layer["channels"]), buffers, "expand")
    h = ACTIVATIONS[layer["activation"]](add(h, "skip"))
    y = linear(h, buffers, "project") * (buffers.pop("scale") if layer.get("scale") else 1)
    y = ACTIVATIONS[layer.get("out_activation", "none")](add(y, "residual"))
    y = layer_norm(layer, y, buffers, "norm_") if layer.get("norm") else y
    return {"y": y, "h": h} if layer.get("keep_hidden") else y


def norm_linear(layer, buffers):
    x = buffers.pop("x").reshape(-1, layer["channels"])
    x = x if layer["kind"] == "rms" else x - x.mean(1, keepdims=True)
    h = x / np.sqrt((x * x).mean(1, keepdims=True) + layer["epsilon"]) * buffers.pop("scale") + buffers.pop(
        "bias"
    )
    y = ACTIVATIONS[layer["activation"]](linear(h, buffers, "linear"))
    if layer.get("gated"):
        y = y * linear(h, buffers, "up")
    if "rotated" in layer:
        halves = y[:, : layer["rotated"]].reshape(len(y), -1, 2, layer["head_size"] // 2)
        tables = (np.resize(buffers.pop(name), (len(y), layer["angles"])) for name in ("cos", "sin"))
        cos, sin = (table.reshape(len(y), 1, -1, halves.shape[3]) for table in tables)
        y[:, : layer["rotated"]] = (halves * cos + halves[:, :, ::-1] * [[-1], [1]] * sin).reshape(len(y), -1)
    return {"y": y, "h": h} if layer.get("keep_norm") else y


interpreter.PLUGINS |= {
    each.__name__: each
    for each in (inverted_residual, squeeze_excite, depthwise_norm, patch_norm, linear_pair, norm_linear)
}


def bottlenecks(net, x):
    """Two in a row, so that one's tail meets the other's head."""
    for _ in range(2):
        y = net.like(pieces.conv(net, x, 8, 1), "Relu")
        y = net.like(pieces.conv(net, y, 8, 3), "Relu")
        x = net.like(net.like(pieces.conv(net, y, net.shapes[x][0], 1), "Add", x), "Relu")
    return x


def gated_block(net, x):
    """It may be padded on one side only, or gate the wrong tensor."""
    channels, height, width = net.shapes[x]
    expanded = net.like(pieces.conv(net, x, 24, 1), "HardSwish")
    pads = net.choice([[1] * 4, [0, 2, 2, 0]])
    y = net.keep(
        net.node("Conv", expanded, net.weights([24, 1, 3, 3], 9), pads=pads, group=24), [24, height, width]
    )
    y = net.like(y, "HardSwish")
    means = net.keep(net.node("GlobalAveragePool", y), [24, 1, 1])
    gates = net.like(pieces.conv(net, net.like(pieces.conv(net, means, 5, 1), "Relu"), 24, 1), "Sigmoid")
    y = pieces.conv(net, net.like(y if net.maybe(0.8) else expanded, "Mul", gates), channels, 1)
    return net.like(y, "Add", x if net.maybe(0.7) else net.twin(y))


class BlockNetwork(pieces.RandomNetwork):
    """Any tensor may be an output too, which keeps a block from hiding it."""

    def __init__(self, name):
        pieces.Case.__init__(self, name, 21)
        self.shapes, self.widths, self.exact_batch = {}, (8, 16), False
        shape = [16, *self.sides(2, 4, 6)]
        x = self.keep(self.input([pieces.BATCH, *shape]), shape)
        for piece in self.sample([pieces.convnext, pieces.inverted_residual, bottlenecks, gated_block], 3):
            x = piece(self, x)
        self.outputs = list({x, self.choice(list(self.shapes)[1:])} - set(self.feeds))
        self.outputs.sort()


class StemNetwork(pieces.RandomNetwork):
    """It has the stems of MobileNet and of ConvNeXt, and ends as a stage of ConvNeXt does."""

    def __init__(self, name):
        pieces.Case.__init__(self, name, 21)
        self.shapes, self.widths, self.exact_batch = {}, (8, 16), False
        shape = [3, 9, 12]
        x = self.keep(self.input([pieces.BATCH, *shape]), shape)
        patches = self.node("Conv", x, self.weights([16, 3, 4, 4], 48), strides=[4, 4])
        x = self.like(pieces.conv(self, x, 8, 3, 2), "Relu")
        x = self.like(pieces.conv(self, x, 8, 3, groups=8), "Relu")
        x = pieces.convnext(self, pieces.conv(self, x, 16, 1))
        self.outputs = [self.normalised(patches), self.normalised(x)]

    def normalised(self, x):
        x = self.node("Transpose", x, perm=[0, 2, 3, 1])
        return self.node("LayerNormalization", x, self.weights([16]), self.weights([16]), epsilon=0.1)


class Blocks(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def fused_layers(self, network, feeds):
        """The layer of each fused step, once it has given what the steps that it replaces do."""
        tensors = network.run(inputs_of(network, feeds))
        for step in network.table.get("fused", []):
            for name, values in network.run_step(step, tensors, pieces.BATCH).items():
                atol = 4e-3 * max(1, abs(tensors[name]).max())
                np.testing.assert_allclose(values, tensors[name], rtol=0, atol=atol, err_msg=str(step))
            yield network.layers[step["layer"]]

    def test_a_norm_joins_the_projections_after_it(self):
        llama = {"positions": "rotary", "takes_positions": True, "norm": "RMSNormalization"}
        stored = llama | {"takes_positions": False, "mlp": "gate_first"}
        free, fixed = ["--max-length", "40"], []
        for choices, flags, forms in (
            (llama | {"mlp": "gate_first"}, free, [{"rotated"}, {"gated"}]),
            (llama | {"mlp": "gate_last", "turn": -1}, free, [set(), {"gated"}]),
            ({"mlp": "after_norm"}, free, [set(), {"keep_norm"}]),
            (stored, fixed, [{"rotated", "period"}, {"gated"}]),
            (stored, free, [set(), {"gated"}]),
        ):
            with self.subTest(**choices, flags=flags):
                case = SequenceModel(**choices)
                network = import_network(self.folder, case.model(), "--dtype", "f16", "--length", "5", *flags)
                layers = self.fused_layers(network, case.tokens(pieces.BATCH, 3 if flags else 5))
                marks = {"rotated", "period", "gated", "keep_norm"}
                self.assertEqual([marks & set(layer) for layer in layers], forms)
                subprocess.run(
                    [TILESMITH, "check", "m.toml"], cwd=self.folder, check=True, stdout=subprocess.PIPE
                )

    def test_fused_steps_compute_what_they_replace(self):
        seen = collections.Counter()
        for number in range(12):
            case = BlockNetwork(f"blocks{number}")
            network = import_network(self.folder, pieces.model_of([case]), "--dtype", "f16")
            for layer in self.fused_layers(network, case.feeds):
                seen.update([layer["plugin"], *layer, *(f"{layer['plugin']}.{key}" for key in layer)])
            if number < 3:  # The reader of networks accepts the steps, their tensors and their weights.
                subprocess.run(
                    [TILESMITH, "check", "m.toml"], cwd=self.folder, check=True, stdout=subprocess.PIPE
                )
        # Fusing nothing would also be right.
        plugins = "inverted_residual.residual squeeze_excite depthwise_norm linear_pair.residual"
        for key in f"{plugins} squeeze expand padding skip keep_hidden scale out_activation".split():
            self.assertGreater(seen[key], 0, key)

    def test_a_stem_and_a_last_norm_join_their_blocks(self):
        case = StemNetwork("stem")
        network = import_network(self.folder, pieces.model_of([case]), "--dtype", "f16")
        layers = self.fused_layers(network, case.feeds)
        self.assertEqual(
            [(layer["plugin"], layer.get("stem_size"), "norm" in layer) for layer in layers],
            [
                ("patch_norm", None, False),
                ("depthwise_norm", None, False),
                ("inverted_residual", 3, False),
                ("linear_pair", None, False),
                ("linear_pair", None, True),
            ],
        )
        subprocess.run([TILESMITH, "check", "m.toml"], cwd=self.folder, check=True, stdout=subprocess.PIPE)

    def test_blocks_can_be_left_out(self):
        model = pieces.model_of([BlockNetwork("blocks")])
        self.assertIn("fused", import_network(self.folder, model, "--dtype", "f16").table)
        for flags in (["f16", "--no-fuse", "block"], ["f16", "--layout", "nchw"], ["f32"]):
            network = import_network(self.folder, model, "--dtype", *flags)
            plugins = {layer["plugin"] for layer in network.layers.values()}
            self.assertNotIn("inverted_residual", plugins)
