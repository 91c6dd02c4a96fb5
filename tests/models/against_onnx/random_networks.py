"""Random convolutional networks, made of the pieces that models and their exporters use."""

import itertools
import math

import numpy as np
from cases import Case
from onnx import helper, numpy_helper
from spellings import SPELLINGS, spell

BATCH = 2


class RandomNetwork(Case):
    """Every tensor has the batch first. `shapes` has the rest, for those that later pieces may read."""

    def __init__(self, name, pieces=8, channels=(2, 3, 4, 6, 8)):
        super().__init__(name, 21)
        self.shapes, self.widths = {}, channels
        self.exact_batch = self.maybe(0.3)
        shape = [self.choice(channels), *self.sides(2, 5, 10)]
        x = self.keep(self.input([BATCH, *shape]), shape)
        for _ in range(self.randint(2, pieces)):
            x = self.choice(PIECES)(self, self.choice(list(self.shapes)) if self.maybe(0.1) else x)
        self.outputs = [self.choice(HEADS)(self, x)]
        made = [name for name in self.shapes if name not in self.feeds and name != self.outputs[0]]
        self.outputs += self.sample(made, min(len(made), self.choice([0, 0, 1, 2])))

    def keep(self, x, shape):
        self.shapes[x] = list(shape)
        return x

    def like(self, x, op, *inputs, **attributes):
        return self.keep(self.node(op, x, *inputs, **attributes), self.shapes[x])

    def weights(self, shape, terms=1):
        return self.store(self.noise(shape, 1 / math.sqrt(terms)))

    def reshape(self, x, *shape):
        first = self.choice([0, -1, BATCH] if self.exact_batch else [0, -1])
        return self.node("Reshape", x, self.ints([first, *shape]))

    def twin(self, x):
        """Another tensor of the same shape."""
        shape = self.shapes[x]
        others = [name for name in self.shapes if name != x and self.shapes[name] == shape]
        if others and self.maybe(0.8):
            return self.choice(others)
        return (
            self.keep(self.input([BATCH, *shape]), shape) if self.maybe(0.3) else conv(self, x, shape[0], 1)
        )


def model_of(nets):
    def port(name, shape=None, dtype=np.float32):
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)

    nodes, inputs, outputs, stored = [], [], [], []
    for net in nets:
        batch = BATCH if net.exact_batch else "batch"
        nodes += net.nodes
        inputs += [port(name, [batch, *x.shape[1:]], x.dtype) for name, x in net.feeds.items()]
        outputs += map(port, net.outputs)
        stored += [numpy_helper.from_array(values, name) for name, values in net.stored.items()]
    graph = helper.make_graph(nodes, "random", inputs, outputs, stored)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", nets[0].opset)])


def side_by_side(prefix, count, channels):
    """Several networks with a dynamic batch as one model, and its inputs."""
    endless = (RandomNetwork(f"{prefix}{number}", channels=channels) for number in itertools.count())
    nets = list(itertools.islice((net for net in endless if not net.exact_batch), count))
    return model_of(nets), {name: values for net in nets for name, values in net.feeds.items()}


def conv(net, x, filters, size, stride=1, groups=1):
    channels, *sides = net.shapes[x]
    operands = [net.weights([filters, channels // groups, size, size], channels // groups * size * size)]
    if net.maybe(0.1):
        operands[0] = net.node("Sub", operands[0], net.node("ReduceMean", operands[0], net.ints([0, 2])))
    operands += [net.weights([filters], 4)] * net.maybe(0.8)
    y = net.node("Conv", x, *operands, strides=[stride] * 2, pads=[size // 2] * 4, group=groups)
    return net.keep(y, [filters, *((side - 1) // stride + 1 for side in sides)])


def activation(net, x):
    if net.maybe(0.7):
        return net.keep(spell(net, x, net.choice(SPELLINGS)[1]), net.shapes[x])
    if net.maybe(0.3):
        return net.like(x, "PRelu", net.weights([net.shapes[x][0], 1, 1], 9))
    if net.maybe(0.2):
        return net.like(x, "Clip", net.store(-0.5), net.store(1.5))
    op = net.choice(["LeakyRelu", "Elu", "Selu", "Celu", "HardSigmoid", "Softplus", "Softsign", "Abs", "Neg"])
    return net.like(x, op, **({"alpha": 0.3} if op in ("LeakyRelu", "Elu", "Celu") else {}))


def scale(net, x):
    channels, height, width = net.shapes[x]
    if net.maybe():
        *learnt, spread = net.noise([4, channels])
        return net.like(x, "BatchNormalization", *map(net.store, [*learnt, 0.5 + abs(spread)]))
    values = net.noise(net.choice([[], [channels, 1, 1], [1, channels, 1, 1], [width], [height, width]]))
    return net.like(x, net.choice(["Add", "Sub", "Mul", "Div"]), net.store(values + np.copysign(0.5, values)))


def join(net, x):
    operands = net.sample([x, net.twin(x)], 2)
    return net.like(operands[0], net.choice(["Add", "Add", "Add", "Mul", "Sub", "Max", "Mean"]), operands[1])


def layer(net, x):
    channels = net.shapes[x][0]
    filters = net.choice([channels, *net.widths])
    groups = net.choice([1, 1, math.gcd(channels, filters)])
    x = conv(net, x, filters, net.choice([1, 3]), net.choice([1, 1, 2]), groups)
    for piece, chance in ((scale, 0.5), (join, 0.3), (activation, 0.7), (pool, 0.2)):
        x = piece(net, x) if net.maybe(chance) else x
    return x


def pool(net, x):
    channels, *sides = net.shapes[x]
    size, stride = [min(side, net.randint(2, 3)) for side in sides], net.sides(2, 1, 2)
    pads = [net.randrange(side) for side in size * 2] if net.maybe() else [0] * 4
    rooms = [side + before + after - taps for side, taps, before, after in zip(sides, size, pads, pads[2:])]
    attributes = {"kernel_shape": size, "strides": stride, "pads": pads}
    up = not any(pads) and min(size) > 1 and net.maybe()
    if net.maybe():
        y = net.node("MaxPool", x, ceil_mode=up, **attributes)
    else:
        y = net.node("AveragePool", x, count_include_pad=net.maybe() and not up, ceil_mode=up, **attributes)
    return net.keep(
        y, [channels, *((room + up * (step - 1)) // step + 1 for room, step in zip(rooms, stride))]
    )


def gate(net, x):
    """Squeeze-and-excite, or its like over the channels."""
    channels, height, width = net.shapes[x]
    if net.maybe(0.3):
        op = net.choice(["ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2", "ReduceSum"])
        weight = net.node("Sigmoid", net.node(op, x, net.ints(net.choice([[1], [2], [1, 3]]))))
        return net.like(conv(net, x, channels, 1) if net.maybe() else x, "Mul", weight)
    mean = net.node("GlobalAveragePool", x) if net.maybe() else net.node("ReduceMean", x, net.ints([-1, 2]))
    squeezed = net.like(conv(net, net.keep(mean, [channels, 1, 1]), 2, 1), "Relu")
    weight = net.like(conv(net, squeezed, channels, 1), net.choice(["Sigmoid", "HardSigmoid"]))
    return net.like(conv(net, x, channels, 1) if net.maybe(0.2) else x, "Mul", weight)


def written_out_norm(net, x, axis):
    def mean(y):
        return net.node("ReduceMean", y, net.ints([axis]))

    centred = net.node("Sub", x, mean(x)) if net.maybe(0.8) else x
    square = net.node("Pow", centred, net.store(2)) if net.maybe() else net.node("Mul", centred, centred)
    root = net.node("Sqrt", net.node("Add", mean(square), net.store(0.1)))
    return (
        net.node("Div", centred, root)
        if net.maybe()
        else net.node("Mul", centred, net.node("Reciprocal", root))
    )


def norm(net, x):
    channels, height, width = shape = net.shapes[x]
    learnt = [net.weights([channels]) for _ in range(2)]
    groups = net.choice([each for each in range(1, channels + 1) if channels % each == 0])
    match net.randrange(6):
        case 0:
            return net.like(x, "GroupNormalization", *learnt, num_groups=groups, epsilon=0.1)
        case 1:
            return net.like(x, "InstanceNormalization", *learnt, epsilon=0.1)
        case 2:
            plain = net.store(np.ones(groups)), net.store(np.zeros(groups))
            y = net.node(
                "InstanceNormalization",
                net.node("Reshape", x, net.ints([0, groups, -1])),
                *plain,
                epsilon=0.1,
            )
            y = net.node("Mul", net.node("Reshape", y, net.node("Shape", x)), net.weights([channels, 1, 1]))
            return net.keep(net.node("Add", y, net.weights([channels, 1, 1])), shape)
        case 4 if net.maybe():
            return net.like(x, "LRN", size=net.randint(2, 5), alpha=0.5)
        case 4:
            return net.like(
                net.like(x, "Sigmoid"), "LpNormalization", p=net.randint(1, 2), axis=net.randint(1, 3)
            )
        case 3:
            return scale(net, net.keep(written_out_norm(net, x, net.randint(1, 3)), shape))
    return net.like(x, net.choice(["Softmax", "LogSoftmax"]), axis=net.randint(1, 3))


def linear(net, x, k, n):
    return net.node("Add", net.node("MatMul", x, net.weights([k, n], k)), net.weights([n], 4))


def convnext(net, x):
    channels = net.shapes[x][0]
    y = net.node("Transpose", conv(net, x, channels, 3, groups=channels), perm=[0, 2, 3, 1])
    y = net.node("LayerNormalization", y, net.weights([channels]), net.weights([channels]), epsilon=0.1)
    y = linear(net, net.node("Gelu", linear(net, y, channels, 2 * channels)), 2 * channels, channels)
    gamma = net.store(net.noise([channels, 1, 1], net.choice([1, 1e-6])))
    return net.like(x, "Add", net.node("Mul", net.node("Transpose", y, perm=[0, 3, 1, 2]), gamma))


def inverted_residual(net, x):
    channels, y, op = net.shapes[x][0], x, net.choice(["Relu", "HardSwish"])
    hidden = net.choice([channels, 2 * channels])
    if hidden != channels:
        y = net.like(conv(net, x, hidden, 1), op)
    y = net.like(conv(net, y, hidden, 3, net.choice([1, 1, 2]), hidden), op)
    y = conv(net, gate(net, y) if net.maybe() else y, channels, 1)
    return net.like(y, "Add", x) if net.shapes[y] == net.shapes[x] else y


def concat(net, x):
    axis = net.choice([1, 1, 1, 2, 3])
    shape, parts = list(net.shapes[x]), [x, net.twin(x), *[x] * net.maybe(0.1)]
    shape[axis - 1] *= len(parts)
    y = net.keep(net.node("Concat", *net.sample(parts, len(parts)), axis=axis - 4 * net.maybe()), shape)
    if net.maybe(0.3):
        shape[axis - 1] += net.shapes[x][axis - 1]
        y = net.keep(net.node("Concat", *net.sample([x, y], 2), axis=axis), shape)
    return y if math.prod(shape) < 250 * max(net.widths) else x


def cut(net, x):
    axis, shape = net.randint(1, 3), list(net.shapes[x])
    side = shape[axis - 1]
    if side > 1 and net.maybe():
        shape[axis - 1] = net.randrange(1, side)
        sizes = net.ints([side - shape[axis - 1], shape[axis - 1]])
        return net.keep(net.node("Split", x, sizes, axis=axis, outputs=2), shape)
    if net.maybe(0.3):
        picks = [net.randrange(-side, side) for _ in range(net.randint(1, 4))]
        shape[axis - 1] = len(picks)
        return net.keep(net.node("Gather", x, net.ints(picks), axis=axis), shape)
    step = net.choice([1, 2, -1])
    start, end = (net.randint(0, side // 2), 99) if step > 0 else (-1, -99)
    shape[axis - 1] = len(range(side)[start:end:step])
    return net.keep(net.node("Slice", x, *(net.ints([each]) for each in (start, end, axis, step))), shape)


def assign(net, x):
    """`x[:, start:end] = z`, as torch.export writes it."""
    if net.exact_batch:  # A fixed batch must stay the first axis.
        return x
    channels, *sides = net.shapes[x]
    start = net.randrange(channels)
    places = range(start, net.randint(start + 1, channels))
    data, z = (net.node("Transpose", y, perm=[1, 0, 2, 3]) for y in (x, conv(net, x, len(places), 1)))
    y = net.node("ScatterND", data, net.ints([[place] for place in places]), z)
    return net.keep(net.node("Transpose", y, perm=[1, 0, 2, 3]), [channels, *sides])


def shuffle(net, x):
    channels, height, width = shape = net.shapes[x]
    if channels % 4 == 0 and net.maybe():
        y = net.node("DepthToSpace", x, blocksize=2, mode=net.choice(["DCR", "CRD"]))
        return net.keep(y, [channels // 4, 2 * height, 2 * width])
    if height % 2 == width % 2 == 0 and net.maybe():
        return net.keep(net.node("SpaceToDepth", x, blocksize=2), [4 * channels, height // 2, width // 2])
    if channels % 2 == 0 and net.maybe(0.8):
        y = net.node("Transpose", net.reshape(x, 2, channels // 2, height, width), perm=[0, 2, 1, 3, 4])
        return net.keep(net.reshape(y, *shape), shape)
    order = net.sample(range(3), 3)
    shape = [shape[axis] for axis in order]
    if net.maybe():
        return net.keep(net.reshape(x, *shape), shape)
    return net.keep(net.node("Transpose", x, perm=[0, *(axis + 1 for axis in order)]), shape)


def pad(net, x):
    channels, *sides = net.shapes[x]
    mode = net.choice(["constant", "constant", "reflect", "edge", "wrap"])
    top, left, bottom, right = (net.randint(0, min(side - 1, 2)) for side in sides * 2)
    value = [net.store(0.5)] * (mode == "constant" and net.maybe(0.3))
    y = net.node("Pad", x, net.ints([0, 0, top, left, 0, 0, bottom, right]), *value, mode=mode)
    net.keep(y, [channels, top + sides[0] + bottom, left + sides[1] + right])
    return net.choice([layer, pool])(net, y)


def enlarge(net, x):
    channels, *sides = net.shapes[x]
    if max(sides) > 8:
        return pool(net, x)
    if net.maybe():
        size, stride, filters = net.randint(2, 4), net.randint(1, 2), net.choice(net.widths)
        cuts, extra = (size - 1) // 2 * net.maybe(), net.randrange(stride)
        operands = net.weights([channels, filters, size, size], channels * size), net.weights([filters], 4)
        attributes = {"strides": [stride] * 2, "pads": [cuts] * 4, "output_padding": [extra] * 2}
        sides = [stride * (side - 1) + size + extra - 2 * cuts for side in sides]
        y = net.keep(net.node("ConvTranspose", x, *operands, **attributes), [filters, *sides])
    else:
        how = {"mode": net.choice(["nearest", "linear"]), **net.some(nearest_mode="floor")}
        how |= net.some(coordinate_transformation_mode=net.choice(["asymmetric", "pytorch_half_pixel"]))
        if how["mode"] == "linear" and net.maybe():
            how["coordinate_transformation_mode"] = "align_corners"
        y = net.node("Resize", x, "", net.store([1, 1, 2, 2]), **how)
        net.keep(y, [channels, *(2 * side for side in sides)])
    return net.choice([concat, join, activation, layer])(net, y)


def attend(net, x):
    channels, height, width = shape = net.shapes[x]
    queries, keys = (net.reshape(each, channels, height * width) for each in (x, net.twin(x)))
    scores = net.node("MatMul", queries, net.node("Transpose", keys, perm=[0, 2, 1]))
    scores = net.node("Softmax", net.node("Div", scores, net.store(height * width)))
    mixer = scores if net.maybe(0.7) else net.weights([channels, channels], channels)
    return net.keep(net.reshape(net.node("MatMul", mixer, keys), *shape), shape)


def classifier(net, x):
    terms = math.prod(net.shapes[x])
    if net.maybe():
        x, terms = net.node(net.choice(["GlobalAveragePool", "GlobalMaxPool"]), x), net.shapes[x][0]
    operands = net.weights([5, terms], terms), net.weights([5], 4)
    y = net.node("Gemm", net.node("Flatten", x), *operands, transB=1, **net.some(alpha=0.5, beta=2.0))
    return net.node("Softmax", linear(net, net.node("Relu", y), 5, 3)) if net.maybe() else y


def detector(net, x):
    """Boxes at two scales, in one list."""
    levels = [conv(net, x, 6, 1, stride) for stride in (1, 2)]
    levels = [net.node("Transpose", level, perm=[0, 2, 3, 1]) for level in levels]
    boxes = net.node("Concat", *(net.node("Reshape", y, net.ints([0, -1, 3])) for y in levels), axis=1)
    return net.node(net.choice(["Sigmoid", "Softmax"]), boxes)


PIECES = [layer] * 4 + [activation, scale, join, pool, gate, norm, convnext, inverted_residual]
PIECES += [concat, cut, assign, shuffle, pad, enlarge, attend]
HEADS = [classifier, detector, layer, activation]
