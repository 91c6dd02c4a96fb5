"""Runs a [[network]] with NumPy. Each plugin is written from its page of the manual alone."""

import ast
import json
import math
import tomllib

import ml_dtypes
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

TYPES = {"f32": np.float32, "tf32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}
TYPES |= {"u8": np.uint8, "i8": np.int8, "i32": np.int32, "i64": np.int64}
SLOPE = math.sqrt(2 / math.pi)
erf = np.vectorize(math.erf, otypes=[float])
ACTIVATIONS = {
    "none": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
    "sigmoid": lambda x: (1 + np.tanh(x / 2)) / 2,
    "silu": lambda x: x * (1 + np.tanh(x / 2)) / 2,
    "gelu": lambda x: x / 2 * (1 + erf(x / math.sqrt(2))),
    "gelu_tanh": lambda x: x / 2 * (1 + np.tanh(SLOPE * (x + 0.044715 * x**3))),
    "relu6": lambda x: np.clip(x, 0, 6),
    "hardswish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "hardsigmoid": lambda x: np.clip(x / 6 + 0.5, 0, 1),
    "leaky_relu": lambda x: np.where(x < 0, x / 100, x),
    "mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
    "quick_gelu": lambda x: x * (1 + np.tanh(0.851 * x)) / 2,
}
FUNCTIONS = {name: getattr(np, name) for name in "abs exp log sqrt floor ceil round sin cos".split()}
FUNCTIONS |= {**ACTIVATIONS, "min": np.minimum, "max": np.maximum, "erf": erf}
OPERATORS = {ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide}
OPERATORS |= {ast.Pow: np.power, ast.Lt: np.less, ast.LtE: np.less_equal, ast.Gt: np.greater}
OPERATORS |= {ast.GtE: np.greater_equal, ast.Eq: np.equal, ast.NotEq: np.not_equal}


def evaluate(text, variables):
    def value(node):
        match node:
            case ast.Constant(number):
                return float(np.float32(number))
            case ast.Name(name):
                return variables[name]
            case ast.UnaryOp(ast.USub(), operand):
                return -value(operand)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return 1.0 * OPERATORS[type(op)](value(left), value(right))
            case ast.IfExp(test, chosen, other):
                return np.where(value(test) != 0, value(chosen), value(other))
            case ast.Call(ast.Name(name), arguments):
                return FUNCTIONS[name](*map(value, arguments))
        raise SyntaxError(text)

    return value(ast.parse(text, mode="eval").body)


def both(value):
    return value if isinstance(value, list) else [value, value]


def four(padding):
    return padding if len(both(padding)) == 4 else [side for side in both(padding) for _ in range(2)]


def windows(x, size, stride, padding, dilation, fill):
    """[batch, channels, height, width, window's height, window's width]"""
    top, bottom, left, right = four(padding)
    x = np.pad(x, [(0, 0), (0, 0), (top, bottom), (left, right)], constant_values=fill)
    (sh, sw), (dh, dw) = both(stride), both(dilation)
    reach = [(side - 1) * step + 1 for side, step in zip(both(size), (dh, dw))]
    return sliding_window_view(x, reach, (2, 3))[:, :, ::sh, ::sw, ::dh, ::dw]


def images(x, layout, channels, height, width):
    """As [batch, channels, height, width]."""
    if layout == "nhwc":
        return x.reshape(-1, height, width, channels).transpose(0, 3, 1, 2)
    return x.reshape(-1, channels, height, width)


def stored(y, layout):
    return y.transpose(0, 2, 3, 1) if layout == "nhwc" else y


def finish(layer, sums, buffers, shaped):
    """The epilogue. `shaped(kind, values)` makes an operand broadcast over the sums."""
    if "epilogue" in layer:
        kinds = layer.get("operands", {})
        kinds = {name: kind["kind"] if isinstance(kind, dict) else kind for name, kind in kinds.items()}
        operands = {name: shaped(kind, buffers.pop(name)) for name, kind in kinds.items()}
        return evaluate(layer["epilogue"], {"acc": sums, **operands})
    for name, kind in (("bias", "channel"), ("residual", "output")):
        sums = sums + shaped(kind, buffers.pop(name)) if layer.get(name) else sums
    return ACTIVATIONS[layer.get("activation", "none")](sums)


def conv2d(layer, buffers):
    layout, groups, filters = layer["layout"], layer.get("groups", 1), layer["filters"]
    sides = layer["channels"], layer["height"], layer["width"]
    x = images(buffers.pop("x"), layer.get("input_layout", layout), *sides)
    w = images(buffers.pop("w"), layout, sides[0] // groups, *both(layer["filter_size"]))
    geometry = layer.get("stride", 1), layer.get("padding", 0), layer.get("dilation", 1)
    parts = zip(np.split(windows(x, layer["filter_size"], *geometry, 0), groups, 1), np.split(w, groups))
    sums = np.concatenate([np.tensordot(*part, ([1, 4, 5], [1, 2, 3])) for part in parts], 3)
    sums = sums.transpose(0, 3, 1, 2)
    height, width = sums.shape[2:]
    shapes = {"output": (filters, height, width), "row": (1, height, width)}
    y = finish(layer, sums, buffers, lambda kind, z: images(z, layout, *shapes.get(kind, (filters, 1, 1))))
    pool = layer.get("pool", 1)
    pool = pool if isinstance(pool, dict) else {"size": pool, "stride": pool, "padding": 0}
    return stored(windows(y, pool["size"], pool["stride"], pool["padding"], 1, -np.inf).max((4, 5)), layout)


def finish_rows(layer, sums, buffers):
    return finish(layer, sums, buffers, lambda kind, z: z.reshape(-1, 1 if kind == "row" else sums.shape[1]))


def dequantised(layer, buffers):
    """B, from the layout `nbits`."""

    def rows(name, is_packed=False):
        values = buffers.pop(name).reshape(layer["n"], -1).astype(float)
        halves = is_packed and layer["weight_dtype"] == "int4"
        return np.stack([values % 16, values // 16], 2).reshape(layer["n"], -1) if halves else values

    terms, kind = np.arange(layer["k"]), layer.get("zero_points", "packed")
    groups = buffers.pop("g_idx").astype(int) if layer.get("g_idx") else terms // layer["group_size"]
    middle = {"int4": 8, "int8": 128}[layer["weight_dtype"]]
    zeros = middle if kind == "none" else rows("zeros", kind == "packed")[:, groups]
    return (rows("b", True)[:, terms] - zeros) * rows("scales")[:, groups]


def gemm(layer, buffers):
    if "weight_dtype" in layer:
        buffers["b"] = dequantised(layer, buffers)
    a, b = (buffers.pop(name).reshape(-1, layer["k"]) for name in "ab")
    return finish_rows(layer, a @ b.T, buffers)


def mlp(layer, buffers):
    x = buffers.pop("x")
    for place, width in enumerate(layer["widths"][:-1]):
        x = ACTIVATIONS[layer["activation"]](x).astype(TYPES[layer["dtype"]]) if place else x
        x = x.reshape(-1, width) @ buffers.pop(f"w{place}").reshape(-1, width).T + buffers.pop(f"b{place}")
    return evaluate(layer.get("epilogue", "acc"), {"acc": x})


def pool(layer, buffers):
    x = images(buffers.pop("x"), layer["layout"], layer["channels"], layer["height"], layer["width"])
    size = list(x.shape[2:]) if layer["size"] == "global" else both(layer["size"])
    stride, dilation = both(layer.get("stride", size)), both(layer.get("dilation", 1))
    padding, more = four(layer.get("padding", 0)), [0] * 4
    for axis in range(2 * layer.get("ceil_mode", False)):
        before, side = padding[2 * axis], x.shape[axis + 2]
        room = before + side + padding[2 * axis + 1] - (size[axis] - 1) * dilation[axis] - 1
        last = math.ceil(room / stride[axis]) * stride[axis]
        more[2 * axis + 1] = last - room if last < before + side else 0

    def slide(values, inside, fill):
        values = np.pad(values, [(0, 0), (0, 0), padding[:2], padding[2:]], constant_values=inside)
        return windows(values, size, stride, more, dilation, fill)

    if layer["kind"] == "max":
        return stored(slide(x, -np.inf, -np.inf).max((4, 5)), layer["layout"])
    taps = slide(np.ones_like(x), layer.get("count_padding", True), 0).sum((4, 5))
    return stored(slide(x, 0, 0).sum((4, 5)) / taps, layer["layout"])


def norm(layer, buffers):
    kind, layout, columns = layer["kind"], layer.get("layout"), layer["columns"]
    x = images(buffers.pop("x"), layout, columns, layer.get("inner", 1), 1)
    y = x.reshape(len(x) * layer["groups"], -1) if kind == "group" else x
    if kind.endswith("softmax"):
        y = y - y.max(1, keepdims=True)
        y = y - np.logaddexp.reduce(y, 1, keepdims=True)
        y = np.exp(y) if kind == "softmax" else y
    else:
        y = y if kind == "rms" else y - y.mean(1, keepdims=True)
        y = y / np.sqrt((y * y).mean(1, keepdims=True) + layer["epsilon"])
    y = y.reshape(x.shape) * (buffers.pop("scale").reshape(-1, 1, 1) if layer.get("scale") else 1)
    return stored(finish(layer, y, buffers, lambda _, z: z.reshape(-1, 1, 1)), layout)


def resized(x, axis, size, scale, how):
    side, places = x.shape[axis], np.arange(size)
    centres = (places + 0.5) / scale - 0.5
    source = {
        "half_pixel": centres,
        "half_pixel_symmetric": centres + side / 2 * (1 - size / (scale * side)),
        "pytorch_half_pixel": centres * (size > 1),
        "align_corners": places * (side - 1) / max(size - 1, 1),
        "asymmetric": places / scale,
    }[how["coordinates"]]
    source = source.round(9).clip(0, side - 1)
    if how["mode"] == "linear":
        return np.apply_along_axis(lambda line: np.interp(source, np.arange(side), line), axis, x)
    shifted = {"round_prefer_floor": source - 0.5, "round_prefer_ceil": source + 0.5}
    shifted = shifted.get(how["rounding"], source)
    up = how["rounding"] in ("ceil", "round_prefer_floor")
    return x.take((np.ceil if up else np.floor)(shifted).astype(int), axis)


def pointwise(layer, buffers):
    def sides(table, key, default):
        return [layer["length"] if side == "length" else side for side in table.get(key, default)]

    shape, concat = sides(layer, "shape", None), layer.get("concat", {"inputs": []})
    variables = {}
    for table in reversed(layer["inputs"]):  # Indices come after what they gather.
        own, x = sides(table, "shape", shape), buffers.pop(table["name"])
        if table.get("weights") and table.get("shape", layer["shape"])[0] == "length":
            x = x.reshape(layer["max_length"], -1)[: layer["length"]]
        x = x.reshape(-1, math.prod(own))
        if "strides" in table:
            places = np.tensordot(table["strides"], np.indices(sides(table, "extent", shape)), 1)
            places += table.get("offset", 0) % math.prod(own)
            assert places.min() >= 0
            x = x[:, places]
        else:
            x = x.reshape(len(x), *[1] * (len(shape) - len(own)), *own)
        if pad := table.get("pad"):
            ends = [(start, to - start - side) for start, side, to in zip(pad["before"], x.shape[1:], shape)]
            how = {"mode": pad["mode"]} if "mode" in pad else {"constant_values": float(pad.get("value", 0))}
            x = np.pad(x, [(0, 0), *ends], **how)
        if how := table.get("resize"):
            for axis, size in enumerate(shape):
                if table["name"] not in concat["inputs"] or axis != concat["axis"]:
                    scale = how["scales"][axis] if "scales" in how else size / x.shape[axis + 1]
                    x = x if scale == 1 else resized(x, axis + 1, size, scale, how)
        if gather := table.get("gather"):
            x = np.take_along_axis(x, variables[gather["indices"]].astype(int), gather["axis"] + 1)
        variables[table["name"]] = x
    batch = max(map(len, variables.values()))
    if parts := [variables.pop(name) for name in concat["inputs"]]:
        parts = [np.broadcast_to(part, (batch, *part.shape[1:])) for part in parts]
        variables["concat"] = np.concatenate(parts, concat["axis"] + 1)
    text = layer.get("expression", "concat" if parts else layer["inputs"][0]["name"])
    y = np.broadcast_to(evaluate(text, {"length": layer.get("length")} | variables), (batch, *shape))
    y = y.mean(1) if layer.get("average") else y
    return y.round() if "out_dtype" in layer else y


def attention(layer, buffers):
    heads, size, length = layer["heads"], layer["head_size"], layer["length"]
    kv_heads, keys = layer.get("kv_heads", heads), layer.get("key_length", length)
    if layer.get("packed"):
        qkv = buffers.pop("qkv").reshape(-1, length, heads + 2 * kv_heads, size)
        q, k, v = np.split(qkv, [heads, heads + kv_heads], 2)
    else:
        q = buffers.pop("q").reshape(-1, length, heads, size)
        k, v = (buffers.pop(name).reshape(len(q), keys, kv_heads, size) for name in "kv")
    seen, caches = np.full((len(q), 1, 1, 1), keys), {}
    if "cache" in layer:
        past, keys = buffers.pop("past").astype(int), layer["cache"]
        for name, new in (("k_cache", k), ("v_cache", v)):
            caches[name] = buffers.pop(name).reshape(len(q), kv_heads, keys, size)
            for item, first in enumerate(past):
                caches[name][item, :, first : first + length] = new[item].swapaxes(0, 1)
        seen += past.reshape(seen.shape)
        k, v = (np.where(np.arange(keys)[:, None] < seen, x, 0).swapaxes(1, 2) for x in caches.values())
    k, v = (x.repeat(heads // kv_heads, 2) for x in (k, v))
    scores = np.einsum("bihd,bjhd->bhij", q, k) * layer.get("scale", size**-0.5)
    if axes := layer.get("bias"):
        most = layer.get("max_length", length)
        sides = {"head": heads, "query": most, "key": layer.get("key_length", most)}
        period = len(q) if "batch" in axes else layer.get("bias_period", 1)
        bias = buffers.pop("bias").reshape(period, *(sides[axis] if axis in axes else 1 for axis in sides))
        scores += bias[np.arange(len(q)) % period, :, :length, :keys]
    if layer.get("mask"):
        scores = np.where(buffers.pop("mask").reshape(len(q), 1, 1, keys) != 0, scores, -np.inf)
    later = np.arange(length)[::-1, None] if layer.get("causal") else 0
    scores = np.where(np.arange(keys) < seen - later, scores, -np.inf)
    total = np.logaddexp.reduce(scores, 3, keepdims=True)
    weights = np.where(total == -np.inf, 0, np.exp(scores - total))
    return {"y": np.einsum("bhij,bjhd->bihd", weights, v), **caches}


PLUGINS = {each.__name__: each for each in (conv2d, gemm, mlp, pool, norm, pointwise, attention)}


def read_weights(file):
    data = file.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    return {
        name: np.frombuffer(data[start + first : start + last], TYPES[entry["dtype"].lower()])
        for name, entry in header.items()
        if name != "__metadata__"
        for first, last in [entry["data_offsets"]]
    }


class Network:
    def __init__(self, file):
        config = tomllib.loads(file.read_text())
        self.layers = {layer["name"]: layer for layer in config["layer"]}
        (self.table,) = config["network"]
        self.weights = read_weights(file.parent / self.table["weights"]) if "weights" in self.table else {}

    def run_step(self, step, tensors, batch, length=None):
        """Gives the step's outputs by their tensors' names."""
        layer, names = self.layers[step["layer"]], step.get("weights", {})
        layer = layer | {"length": length} if "max_length" in layer else layer
        if isinstance(names, str):
            parts = (name.rpartition(".") for name in self.weights)
            names = {buffer: f"{prefix}.{buffer}" for prefix, _, buffer in parts if prefix == names}
        buffers = {buffer: self.weights[name] for buffer, name in names.items()}
        buffers |= {buffer: tensors[name] for buffer, name in step["inputs"].items()}
        buffers |= {key: tensors[name] for key, name in step.get("outputs", {}).items() if "_cache" in key}
        buffers = {buffer: values.astype(float).ravel() for buffer, values in buffers.items()}
        with np.errstate(all="ignore"):
            results = PLUGINS[layer["plugin"]](layer, buffers)
        assert not buffers, f"{step} has buffers that its layer lacks: {list(buffers)}"
        results = results if isinstance(results, dict) else {"y": results}
        if not step["inputs"]:
            results = {"y": results["y"].repeat(batch, 0)}
        dtype = TYPES[layer.get("out_dtype", layer["dtype"])]
        outputs = step.get("outputs") or {"y": step["output"]}
        with np.errstate(over="ignore"):  # A bias that hides a key may become -inf.
            return {outputs[buffer]: y.reshape(batch, -1).astype(dtype) for buffer, y in results.items()}

    def run(self, inputs):
        """Every tensor of the unfused steps, as [batch, elements]. Any caches follow the inputs."""
        names, shapes = self.table["inputs"] + self.table.get("cache", []), self.table["shapes"]
        tensors, batch = dict(zip(names, inputs, strict=True)), len(inputs[0])
        length = next((tensors[name].shape[1] for name in names if shapes[name][0] == "length"), None)
        for step in self.table["steps"]:
            tensors |= self.run_step(step, tensors, batch, length)
        return tensors

    def outputs(self, tensors, key="outputs"):
        def shaped(values, sides):
            return values.reshape(len(values), *(-1 if side == "length" else side for side in sides))

        return [shaped(tensors[name], self.table["shapes"][name]) for name in self.table[key]]
