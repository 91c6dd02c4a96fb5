"""An imported layer, with its written weights, computes what ONNX's reference evaluator does."""

import collections
import unittest

import numpy as np
from cases import Case, imported, window
from interpreter import ACTIVATIONS, windows
from onnx import TensorProto
from spellings import SPELLINGS, spell


def run_conv2d(layer, weights, x):
    x = x.reshape(-1, layer["channels"], layer["height"], layer["width"])
    w = weights["w"].transpose(0, 3, 1, 2) if layer["layout"] == "nhwc" else weights["w"]
    geometry = layer.get("stride", 1), layer.get("padding", 0), layer.get("dilation", 1)
    groups = layer.get("groups", 1)
    parts = zip(np.split(windows(x, layer["filter_size"], *geometry, 0), groups, 1), np.split(w, groups))
    y = np.concatenate([np.einsum("nchwrs,fcrs->nfhw", *part) for part in parts], 1)
    y = ACTIVATIONS[layer.get("activation", "none")](y + np.reshape(weights.get("bias", 0), (-1, 1, 1)))
    pool = layer.get("pool", 1)
    pool = pool if isinstance(pool, dict) else {"size": pool, "stride": pool, "padding": 0}
    return windows(y, pool["size"], pool["stride"], pool["padding"], 1, -np.inf).max((4, 5))


def run_gemm(layer, weights, a, b=None):
    def matrices(values, letter, rows, columns):
        count = layer.get("batch_count", 1)
        if letter == "t":
            return values.reshape(count, columns, rows).swapaxes(1, 2)
        return values.reshape(count, rows, columns)

    a = matrices(a, layer["layout"][0], -1, layer["k"])
    assert a.shape[1] in np.ravel(layer["m"])
    b = matrices(weights.get("b", b), layer["layout"][1], layer["k"], layer["n"])
    return ACTIVATIONS[layer.get("activation", "none")](a @ b + weights.get("bias", 0))


def run_mlp(layer, weights, x):
    x = x.reshape(-1, layer["widths"][0])
    for place in range(len(layer["widths"]) - 1):
        x = ACTIVATIONS[layer["activation"]](x) if place else x
        x = x @ weights[f"w{place}"].T + weights.get(f"b{place}", 0)
    return x


def weights_of(case, shape):
    """Stored as they are, or behind nodes that exporters leave in."""
    if case.maybe(0.2):
        return case.node("Transpose", case.store(case.noise(shape[::-1])))
    stored = case.store(case.noise(shape))
    if case.maybe(0.2):
        return case.node("Cast", case.node("Cast", stored, to=TensorProto.FLOAT16), to=TensorProto.FLOAT)
    return stored


def scales_and_shifts(case, x, channel_shape, takes_norm):
    for _ in range(case.randint(0, 2)):
        if takes_norm and case.maybe(0.3):
            *learnt, spread = case.noise([4, channel_shape[0]])
            operands = map(case.store, [*learnt, 0.2 + abs(spread)])
            x = case.node("BatchNormalization", x, *operands, **case.some(epsilon=0.1))
        else:
            values = case.noise(case.choice([[], [1], channel_shape, channel_shape]))
            operands = [x, case.store(values + np.copysign(0.5, values))]
            op = case.choice(["Add", "Sub", "Mul", "Div"])
            x = case.node(op, *(operands[::-1] if op != "Div" and case.maybe(0.3) else operands))
    return x


def activation(case, x):
    return spell(case, x, case.choice(SPELLINGS)[1]) if case.maybe(0.7) else x


def convolution(case):
    axes, groups, filters = case.randint(1, 2), case.randint(1, 2), case.choice([2, 4])
    attributes = window(case, axes)
    attributes["strides"] = case.sides(axes, 1, 2)
    operands = [case.input([2, 2, *case.sides(axes, 13, 16)])]
    operands += [weights_of(case, [filters, 2 // groups, *attributes["kernel_shape"]])]
    operands += [weights_of(case, [filters])] * case.maybe()
    x = case.node("Conv", *operands, group=groups, **attributes)
    x = activation(case, scales_and_shifts(case, x, [filters] + [1] * axes, True))
    if case.maybe(0.6):
        x = activation(case, case.node("MaxPool", x, **window(case, axes), **case.some(ceil_mode=1)))


def gemm(case):
    (m, n, k), flips = case.sides(3, 1, 4), case.some(transA=1, transB=1)
    a = case.input([k, m] if "transA" in flips else [m, k])
    b = (weights_of if case.maybe(0.8) else Case.input)(case, [n, k] if "transB" in flips else [k, n])
    c = [weights_of(case, case.choice([[1], [n], [1, n], [m, 1], [m, n]]))] * case.maybe(0.7)
    x = case.node("Gemm", a, b, *c, **flips, **case.some(alpha=-0.5, beta=case.choice([0.0, 2.0])))
    activation(case, scales_and_shifts(case, x, [n], True))


def matmul(case):
    def factor(rows, columns):
        batch = case.choice([[], [1], [2], [2], [2, 1], [2, 2]])
        if case.maybe(0.15):
            return case.input([k])
        if case.maybe():
            return case.input([*batch, rows, columns])
        order = [*range(len(batch)), len(batch) + 1, len(batch)]
        return case.node("Transpose", case.input([*batch, columns, rows]), perm=order)

    m, n, k = case.sides(3, 1, 4)
    if case.maybe():
        activation(case, case.node("MatMul", factor(m, k), factor(k, n)))
    else:
        x = case.node("MatMul", factor(m, k), weights_of(case, [k, n]))
        activation(case, scales_and_shifts(case, x, case.choice([[n], [m, 1]]), False))


def mlp(case):
    widths, (_, spelling) = case.sides(case.randint(3, 4), 1, 4), case.choice(SPELLINGS)
    x = case.input([*case.sides(case.randint(0, 2)), widths[0]])
    for place, (k, n) in enumerate(zip(widths, widths[1:])):
        x = spell(case, x, spelling) if place else x
        x = scales_and_shifts(case, case.node("MatMul", x, weights_of(case, [k, n])), [n], False)
    activation(case, x)


class Fusions(unittest.TestCase):
    def test_each_layer_computes_what_its_nodes_do(self):
        runners, seen = {"conv2d": run_conv2d, "gemm": run_gemm, "mlp": run_mlp}, collections.Counter()
        for layout in ("nchw", "nhwc"):
            cases = []
            for maker in (convolution, gemm, matmul, mlp):
                for number in range(80):
                    cases.append(Case(f"{maker.__name__}-{layout}{number}", 22))
                    maker(cases[-1])
            nodes = imported(cases, "--weights", "--layout", layout)
            for case in cases:
                with self.subTest(case=case.name):
                    tensors = case.evaluate()
                    for node in (nodes[each.name] for each in case.nodes):
                        seen[node["reason"]] += 1
                        if node["status"] != "tuned":
                            continue
                        inputs = (tensors[name].astype(np.float64) for name in node["inputs"])
                        values = runners[node["reason"]](node["layer"], node["weights"], *inputs).ravel()
                        right = tensors[node["output"]].ravel()
                        atol = 2e-5 * max(1, abs(right).max())
                        np.testing.assert_allclose(values, right, rtol=0, atol=atol, err_msg=str(case))
        # Fusing nothing would also be right.
        for role in [*runners, *list(ACTIVATIONS)[1:], "pool", "bias", "layout", "folded into the weights"]:
            self.assertGreater(seen[role], 4, role)

    def test_an_activation_is_fused_only_with_its_exact_constants(self):
        heads = {}

        def add(dtype, name, spelling, changed=None, error=0):
            case, constants = Case(f"spelling{len(heads)}", 22), []

            def perturbed(value):
                constants.append(value)
                return value + error * (value or 1) * (changed == len(constants))

            head = case.node("MatMul", case.feed(np.ones([2, 2], dtype)), case.feed(np.ones([2, 2], dtype)))
            spell(case, head, spelling, lambda value: case.store(perturbed(value), dtype), perturbed)
            heads[case] = head, name
            return len(constants)

        for dtype, error in ((np.float32, 2e-5), (np.float16, 2e-3)):
            for name, spelling in SPELLINGS:
                for changed in range(add(dtype, name, spelling)):
                    add(dtype, "none", spelling, changed + 1, error)
                    add(dtype, "none", spelling, changed + 1, -error)
        nodes = imported(list(heads))
        for case, (head, name) in heads.items():
            self.assertEqual(nodes[head]["layer"].get("activation", "none"), name, str(case))
