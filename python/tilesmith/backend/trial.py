"""Compares an engine with PyTorch on a real input: its results, and its time."""

import functools
import statistics
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Interpreter, Node

from .rules.layers import ATTENTIONS, attention_mask, is_product
from .rules.table import arguments_of
from .tensors import NotCovered

aten = torch.ops.aten
Tensors = Sequence[torch.Tensor]

_LEAST_ALLOWED = 2e-6
"""Two right sums in f32 differ by so much, if they add in different orders."""


def _widened(value: Any) -> Any:
    if isinstance(value, torch.Tensor) and value.is_floating_point():
        return value.double()
    return torch.float64 if isinstance(value, torch.dtype) and value.is_floating_point else value


class _InDoubles(Interpreter):
    def run_node(self, node: Node) -> Any:
        name = getattr(getattr(node.target, "overloadpacket", None), "__name__", "")
        if name not in (*ATTENTIONS, "_softmax", "_log_softmax", "as_strided"):
            return super().run_node(node)
        a = arguments_of(node)
        x = self.env[a.x]
        if name == "as_strided":  # A part has only those that move nothing.
            return x
        if name not in ATTENTIONS:
            return node.target(x, a.dim, False)  # type: ignore[operator]
        key, value, mask = (self.env.get(each) for each in (a.key, a.value, attention_mask(a)))
        options = {"is_causal": a.is_causal, "scale": a.scale, "enable_gqa": True}
        return [aten.scaled_dot_product_attention(x, key, value, mask, **options)]

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        return target(*map(_widened, args), **{key: _widened(value) for key, value in kwargs.items()})


def _run_in_doubles(body: GraphModule, arguments: Sequence[Any]) -> Any:
    """It runs once, so cuDNN need not search for its fastest kernels."""
    cudnn = torch.backends.cudnn
    searched, cudnn.benchmark = cudnn.benchmark, False
    try:
        return _InDoubles(body).run(*map(_widened, arguments))
    finally:
        cudnn.benchmark = searched


def require_right(results: Tensors, body: GraphModule, arguments: Sequence[Any], uses_tf32: bool) -> None:
    """The `results` may be twice as far from those in f64 as eager PyTorch's are, or one rounding."""
    for result, eager, exact in zip(results, body(*arguments), _run_in_doubles(body, arguments)):
        is_finite = eager.isfinite() & exact.isfinite()
        size = exact[is_finite].norm().item()
        error, eager_error = ((each.double() - exact)[is_finite].norm().item() for each in (result, eager))
        rounding = max(torch.finfo(torch.float16 if uses_tf32 else result.dtype).eps, _LEAST_ALLOWED)
        if (
            not error <= max(2 * eager_error, rounding * size)
            or (result.isfinite() & ~exact.isfinite()).any()
        ):
            scale = size or 1
            raise NotCovered(
                f"its relative error is {error / scale:.1e}, and PyTorch's is {eager_error / scale:.1e}"
            )


class _Products(Interpreter):
    """Notes the products that a run makes. Equal ones share their tensors, which keeps these few."""

    def __init__(self, body: GraphModule) -> None:
        super().__init__(body)
        self.calls: list[Callable[[], Any]] = []
        self._distinct: dict[str, Callable[[], Any]] = {}

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        if is_product(target):
            shapes = [(x.shape, x.stride(), x.dtype) if isinstance(x, torch.Tensor) else x for x in args]
            signature = repr((target, shapes, kwargs.keys()))
            if signature not in self._distinct:
                self._distinct[signature] = functools.partial(target, *_at_best(target, args), **kwargs)
            self.calls.append(self._distinct[signature])
        return super().call_function(target, args, kwargs)


def _at_best(target: Any, args: Sequence[Any]) -> Sequence[Any]:
    """Inductor gives a convolution its best layout, and adds the bias in another kernel."""
    if target is not aten.convolution.default:
        return args
    layout = {4: torch.channels_last, 5: torch.channels_last_3d}.get(args[0].dim(), torch.contiguous_format)
    return (*(x.contiguous(memory_format=layout) for x in args[:2]), None, *args[3:])


def products_of(body: GraphModule, arguments: Sequence[Any]) -> Callable[[], None]:
    """Inductor leaves the products to PyTorch's own kernels, so it takes at least as long as this."""
    products = _Products(body)
    products.run(*arguments)

    def run() -> None:
        for call in products.calls:
            call()

    return run


def time_us(call: Callable[[], Any], device: torch.device) -> float:
    """Of the GPU, in a CUDA graph."""
    with torch.cuda.device(device):
        graph = torch.cuda.CUDAGraph()
        call()
        with torch.cuda.graph(graph, stream=torch.cuda.Stream(), capture_error_mode="thread_local"):
            call()
        events = [torch.cuda.Event(enable_timing=True) for _ in range(8)]
        for event in events:
            graph.replay()
            event.record()
        events[-1].synchronize()
    return 1000 * float(statistics.median(start.elapsed_time(end) for start, end in zip(events, events[1:])))
