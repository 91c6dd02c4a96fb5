"""The ways in which exporters and models write activations."""

import math

from interpreter import SLOPE

# A tuple is an operator with its inputs, and a dict holds its attributes.
X = "x"
CUBIC = ("Add", X, ("Mul", 0.044715, ("Pow", X, 3)))
FAST_CUBIC = ("Mul", ("Mul", X, 0.7978845608), ("Add", 1, ("Mul", ("Mul", 0.044715, X), X)))
HARD_SIGMOID = ("HardSigmoid", X, {"alpha": 1 / 6, "beta": 0.5})
SPELLINGS = [
    ("relu", ("Relu", X)),
    ("relu", ("Max", 0, X)),
    ("relu", ("Clip", X, 0)),
    ("tanh", ("Tanh", X)),
    ("sigmoid", ("Sigmoid", X)),
    ("silu", ("Mul", X, ("Sigmoid", X))),
    ("silu", ("Mul", ("Sigmoid", ("Mul", X, 1)), X)),
    ("gelu", ("Gelu", X)),
    ("gelu", ("Mul", ("Mul", X, ("Add", ("Erf", ("Div", X, math.sqrt(2))), 1)), 0.5)),
    ("gelu", ("Mul", ("Mul", 0.5, X), ("Add", 1, ("Erf", ("Mul", X, 0.7071067811865476))))),
    ("gelu", ("Mul", X, ("Div", ("Add", 1, ("Erf", ("Div", X, 1.41421))), 2))),
    ("gelu_tanh", ("Mul", ("Mul", 0.5, X), ("Add", 1, ("Tanh", ("Mul", SLOPE, CUBIC))))),
    ("gelu_tanh", ("Mul", X, ("Mul", 0.5, ("Add", 1, ("Tanh", ("Mul", 0.797885, CUBIC)))))),
    ("gelu_tanh", ("Mul", ("Mul", X, 0.5), ("Add", 1, ("Tanh", FAST_CUBIC)))),
    ("gelu_tanh", ("Mul", X, ("Sigmoid", ("Mul", 2 * SLOPE, CUBIC)))),
    ("relu6", ("Clip", X, 0, 6)),
    ("relu6", ("Relu", ("Min", X, 6))),
    ("hardswish", ("HardSwish", X)),
    ("hardswish", ("Mul", X, HARD_SIGMOID)),
    ("hardswish", ("Div", ("Mul", X, ("Clip", ("Add", X, 3), 0, 6)), 6)),
    ("hardswish", ("Mul", X, ("Mul", ("Min", ("Relu", ("Add", X, 3)), 6), 0.166667))),
    ("hardsigmoid", HARD_SIGMOID),
    ("hardsigmoid", ("HardSigmoid", X, {"alpha": 0.166667})),
    ("leaky_relu", ("LeakyRelu", X, {"alpha": 0.01})),
    ("leaky_relu", ("Max", X, ("Mul", 0.01, X))),
    ("mish", ("Mish", X)),
    ("mish", ("Mul", X, ("Tanh", ("Softplus", X)))),
    ("quick_gelu", ("Mul", X, ("Sigmoid", ("Mul", 1.702, X)))),
]


def spell(case, x, spelling, constant=None, attribute=float):
    op, *operands = spelling
    constant = constant or case.store
    attributes = operands.pop() if isinstance(operands[-1], dict) else {}
    inputs = [
        x
        if each == X
        else spell(case, x, each, constant, attribute)
        if isinstance(each, tuple)
        else constant(each)
        for each in operands
    ]
    return case.node(op, *inputs, **{name: attribute(value) for name, value in attributes.items()})
