"""Products, pools, reductions and norms."""

import math
from typing import Any

import torch
from torch.fx import Node

from ..listing import Listed, Listing
from ..tensors import hint, value_of
from .elementwise import scaled
from .table import Arguments, arguments_of, require, rule

aten = torch.ops.aten

ATTENTIONS = (
    "_scaled_dot_product_flash_attention",
    "_scaled_dot_product_flash_attention_for_cpu",
    "_scaled_dot_product_efficient_attention",
    "_scaled_dot_product_cudnn_attention",
)


def is_product(target: Any) -> bool:
    """A convolution, a matrix product or an attention."""
    name = getattr(getattr(target, "overloadpacket", None), "__name__", "")
    return name in ("convolution", "mm", "bmm", "addmm", "baddbmm", *ATTENTIONS)


def multiply_adds(node: Node) -> int:
    """Any node but a product counts as 0."""
    if not is_product(node.target):
        return 0
    name = node.target.overloadpacket.__name__  # type: ignore[union-attr]

    def sides(of: Node) -> list[int]:
        return list(map(hint, value_of(of).shape))

    a = arguments_of(node)
    if name == "convolution":
        return math.prod(sides(a.x if a.transposed else node) + sides(a.weight)[1:])
    terms = 2 * sides(a.key)[-2] if name in ATTENTIONS else sides(node.all_input_nodes[-1])[-2]
    return math.prod(sides(node)) * terms


def _each(values: list[int], count: int) -> list[int]:
    return list(values) * (count // len(values))


@rule("convolution")
def convolution(w: Listing, a: Arguments) -> Any:
    axes = len(w.shape()) - 2
    return w.op(
        "ConvTranspose" if a.transposed else "Conv",
        a.x,
        a.weight,
        a.bias,
        strides=_each(a.stride, axes),
        pads=2 * _each(a.padding, axes),
        dilations=_each(a.dilation, axes),
        output_padding=_each(a.output_padding, axes),
        group=a.groups,
    )


def _shared_matrix(w: Listing, factor: Node) -> Node:
    """PyTorch may repeat a layer's weights for each matrix of the other factor. This finds the one."""
    repeats = (aten.expand.default, aten.view.default, aten._unsafe_view.default, aten.clone.default)
    node: Any = factor
    while (
        len(w.shape(node)) > 2 and node.target in repeats and w.shape(node.args[0])[-2:] == w.shape(node)[-2:]
    ):
        node = node.args[0]
    return node if w.is_constant(node) and len(w.shape(node)) == 2 else factor


def _product(w: Listing, left: Node, right: Node) -> Listed:
    shared = _shared_matrix(w, right)
    return w.op("MatMul", _shared_matrix(w, left) if shared is right else left, shared)


rule("mm.default bmm.default")(lambda w, a: _product(w, a.x, a.mat2))


@rule("addmm.default baddbmm.default")
def add_product(w: Listing, a: Arguments) -> Any:
    factors = (a.mat1, a.mat2) if hasattr(a, "mat1") else (a.batch1, a.batch2)
    product = scaled(w, _product(w, *factors), a.alpha)
    return product if a.beta == 0 else w.op("Add", product, scaled(w, a.x, a.beta))


def attention_mask(a: Arguments) -> Any:
    return getattr(a, "attn_mask", getattr(a, "attn_bias", None))


@rule(" ".join(ATTENTIONS))
def attention(w: Listing, a: Arguments) -> Any:
    require(a.dropout_p == 0, "it drops values at random")
    scale = {} if a.scale is None else {"scale": a.scale}
    return w.op("Attention", a.query, a.key, a.value, attention_mask(a), is_causal=a.is_causal, **scale)


def _pool(w: Listing, op: str, a: Arguments, **attributes: Any) -> Listed:
    require(len(w.shape()) == 4, "it has no batch")
    size = _each(a.kernel_size, 2)
    strides = _each(a.stride or size, 2)
    return w.op(op, a.x, kernel_shape=size, strides=strides, pads=2 * _each(a.padding, 2), **attributes)


rule("max_pool2d_with_indices")(lambda w, a: _pool(w, "MaxPool", a, dilations=_each(a.dilation, 2)))


@rule("avg_pool2d")
def average_pool(w: Listing, a: Arguments) -> Any:
    require(a.divisor_override is None, "it has a divisor of its own")
    return _pool(w, "AveragePool", a, count_include_pad=a.count_include_pad)


def _adaptive_pool(w: Listing, op: str, a: Arguments) -> Listed:
    sides = list(zip(w.shape(a.x)[-2:], w.shape()[-2:]))
    require(all(before % after == 0 for before, after in sides), "its windows differ in size")
    size = [before // after for before, after in sides]
    return _pool(w, op, Arguments(x=a.x, kernel_size=size, stride=size, padding=[0]))


rule("_adaptive_avg_pool2d")(lambda w, a: _adaptive_pool(w, "AveragePool", a))
rule("adaptive_max_pool2d")(lambda w, a: _adaptive_pool(w, "MaxPool", a))


def _reduce(w: Listing, op: str, a: Arguments) -> Listed:
    require(value_of(a.x).is_floating_point(), "it adds up integers")
    return w.op(op, a.x, axes=getattr(a, "dim", None) or [])


rule("mean")(lambda w, a: _reduce(w, "ReduceMean", a))
rule("sum")(lambda w, a: _reduce(w, "ReduceSum", a))
rule("amax")(lambda w, a: _reduce(w, "ReduceMax", a))
rule("amin")(lambda w, a: _reduce(w, "ReduceMin", a))
rule("_softmax")(lambda w, a: w.op("Softmax", a.x, axis=a.dim))
rule("_log_softmax")(lambda w, a: w.op("LogSoftmax", a.x, axis=a.dim))


@rule("_safe_softmax")
def safe_softmax(w: Listing, a: Arguments) -> Any:
    """An attention that is written out has it. A query that sees no key gets zeros."""
    weights = w.op("Softmax", a.x, axis=a.dim)
    return w.op("Where", w.op("IsNaN", weights, dtype=torch.bool), 0, weights)


@rule("linalg_vector_norm")
def vector_norm(w: Listing, a: Arguments) -> Any:
    require(a.ord in (1, 2), "its order is neither 1 nor 2")
    return _reduce(w, f"ReduceL{int(a.ord)}", a)


def _affine(w: Listing, a: Arguments) -> tuple[Any, Any]:
    require(w.shape()[1] > 0, "it works across the batch")
    ones = torch.ones(w.shape()[1], device="cpu")
    return a.weight or ones, a.bias or 0 * ones


@rule("_native_batch_norm_legit_no_training _batch_norm_no_update native_batch_norm cudnn_batch_norm")
def batch_norm(w: Listing, a: Arguments) -> Any:
    require(not getattr(a, "training", False), "it is in training mode")
    epsilon = a.eps if hasattr(a, "eps") else a.epsilon
    return w.op("BatchNormalization", a.x, *_affine(w, a), a.running_mean, a.running_var, epsilon=epsilon)


@rule("native_group_norm")
def group_norm(w: Listing, a: Arguments) -> Any:
    return w.op("GroupNormalization", a.x, *_affine(w, a), num_groups=a.group, epsilon=a.eps)


@rule("native_layer_norm")
def layer_norm(w: Listing, a: Arguments) -> Any:
    return w.op("LayerNormalization", a.x, a.weight, a.bias, axis=-len(a.normalized_shape), epsilon=a.eps)


@rule("_fused_rms_norm")
def rms_norm(w: Listing, a: Arguments) -> Any:
    epsilon = torch.finfo(torch.float32).eps if a.eps is None else a.eps
    return w.op("RMSNormalization", a.x, a.weight, axis=-len(a.normalized_shape), epsilon=epsilon)
