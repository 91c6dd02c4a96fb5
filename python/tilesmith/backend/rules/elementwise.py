from typing import Any

import torch
from torch.fx import Node

from ..listing import Listing
from ..tensors import value_of
from .table import Arguments, require, rule

_UNARY = {
    "abs": "Abs",
    "ceil": "Ceil",
    "cos": "Cos",
    "erf": "Erf",
    "exp": "Exp",
    "floor": "Floor",
    "hardswish": "HardSwish",
    "log": "Log",
    "mish": "Mish",
    "neg": "Neg",
    "reciprocal": "Reciprocal",
    "relu": "Relu",
    "sigmoid": "Sigmoid",
    "silu": "Swish",
    "sin": "Sin",
    "sqrt": "Sqrt",
    "tanh": "Tanh",
}
_ARITHMETIC = {
    "add.Tensor add.Scalar": "Add",
    "sub.Tensor sub.Scalar": "Sub",
    "mul.Tensor mul.Scalar": "Mul",
    "div.Tensor div.Scalar": "Div",
    "maximum": "Max",
    "minimum": "Min",
}
_COMPARISONS = {"eq": "Equal", "lt": "Less", "le": "LessOrEqual", "gt": "Greater", "ge": "GreaterOrEqual"}
_LOGIC = {
    "logical_not bitwise_not": "Not",
    "logical_and bitwise_and.Tensor": "And",
    "logical_or bitwise_or.Tensor": "Or",
}


def scaled(w: Listing, x: Any, factor: Any) -> Any:
    if factor == 1:
        return x
    return w.op("Mul", x, factor, shape=w.operand(x).shape)


def _add_unary(name: str, op: str) -> None:
    rule(name)(lambda w, a: w.op(op, a.x))


def _add_arithmetic(names: str, op: str) -> None:
    @rule(names)
    def arithmetic(w: Listing, a: Arguments) -> Any:
        require(value_of(w.node).is_floating_point(), "it gives integers")
        return w.op(op, a.x, scaled(w, a.other, getattr(a, "alpha", 1)))


def _compared(w: Listing, op: str, a: Arguments) -> Any:
    """PyTorch first rounds a number to the type of the tensor."""
    dtype, other = value_of(a.x).dtype, a.other
    if isinstance(other, Node):
        require(w.operand(other).dtype == dtype, "it compares two types")
        require(dtype not in (torch.int32, torch.int64), "it compares integers that f32 may not hold")
    elif dtype.is_floating_point:
        other = torch.tensor(other, dtype=dtype, device="cpu")
    else:
        require(abs(other) < 2**24, "it compares integers that f32 may not hold")
    return w.op(op, a.x, other)


def _add_comparison(name: str, op: str) -> None:
    rule(name)(lambda w, a: _compared(w, op, a))


def _add_logic(names: str, op: str) -> None:
    @rule(names)
    def logic(w: Listing, a: Arguments) -> Any:
        operands = [a.x] if op == "Not" else [a.x, a.other]
        require(all(value_of(each).dtype == torch.bool for each in operands), "it takes more than bools")
        return w.op(op, *operands)


for _add, _table in (
    (_add_unary, _UNARY),
    (_add_arithmetic, _ARITHMETIC),
    (_add_comparison, _COMPARISONS),
    (_add_logic, _LOGIC),
):
    for _names, _op in _table.items():
        _add(_names, _op)

rule("ne")(lambda w, a: w.op("Not", _compared(w, "Equal", a)))
rule("rsub")(lambda w, a: w.op("Sub", a.other, scaled(w, a.x, a.alpha)))
rule("rsqrt")(lambda w, a: w.op("Reciprocal", w.op("Sqrt", a.x)))
rule("pow")(lambda w, a: w.op("Pow", a.x, a.exponent))
rule("addcmul")(
    lambda w, a: w.op("Add", a.x, w.op("Mul", scaled(w, expanded(w, a.tensor1), a.value), a.tensor2))
)
rule("gelu")(lambda w, a: w.op("Gelu", a.x, approximate=a.approximate))
rule("hardsigmoid")(lambda w, a: w.op("HardSigmoid", a.x, alpha=1 / 6, beta=0.5))
rule("leaky_relu")(lambda w, a: w.op("LeakyRelu", a.x, alpha=a.negative_slope))
rule("_prelu_kernel")(lambda w, a: w.op("PRelu", a.x, a.weight))
rule("hardtanh")(lambda w, a: w.op("Clip", a.x, a.min_val, a.max_val))
rule("where.self")(lambda w, a: w.op("Where", a.condition, a.self, a.other))
rule("masked_fill")(lambda w, a: w.op("Where", a.mask, a.value, a.x))


@rule("clamp clamp_min clamp_max")
def clamp(w: Listing, a: Arguments) -> Any:
    return w.op("Clip", expanded(w, a.x), getattr(a, "min", None), getattr(a, "max", None))


@rule("elu")
def elu(w: Listing, a: Arguments) -> Any:
    require(a.input_scale == 1, "it scales its input")
    return scaled(w, w.op("Elu", a.x, alpha=float(a.alpha)), a.scale)


@rule("softplus")
def softplus(w: Listing, a: Arguments) -> Any:
    require(a.beta == 1 and a.threshold >= 20, "it has its own beta or threshold")
    return w.op("Softplus", a.x)


def expanded(w: Listing, x: Any) -> Any:
    """To the shape of the current node."""
    listed = w.operand(x)
    return listed if listed.shape == w.shape() else w.op("Expand", listed, dtype=listed.dtype)


def _converted(w: Listing, x: Any) -> Any:
    return x if x.dtype == value_of(w.node).dtype else w.op("Cast", x)


rule("_to_copy")(lambda w, a: w.op("Identity", _converted(w, w.operand(a.x))))
rule("copy")(lambda w, a: w.op("Identity", _converted(w, expanded(w, a.src))))


def _filled(w: Listing, value: Any) -> Any:
    require(isinstance(value, int | float), "one of its numbers changes from call to call")
    return w.op("Expand", w.literal(torch.tensor(value, dtype=value_of(w.node).dtype, device="cpu")))


rule("full full_like new_full")(lambda w, a: _filled(w, a.fill_value))
rule("zeros zeros_like new_zeros")(lambda w, a: _filled(w, 0))
rule("ones ones_like new_ones")(lambda w, a: _filled(w, 1))
