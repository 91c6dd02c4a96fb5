"""The fastest ways to run a model in PyTorch: frozen weights, channels last and cuDNN's search."""

import copy
from collections.abc import Callable
from typing import Any

import timm
import torch
import torch._inductor.config
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from .transformer_models import Body, FusedBert, cast_weights

Forward = Callable[[torch.Tensor], Any]
PEERS = ["eager", "compile", "fused", "max-autotune"]


def make_peer(peer: str, model: nn.Module, dtype: torch.dtype, x: torch.Tensor) -> Forward | None:
    """None if this peer cannot run such a model. `x` is an input in f32, on the CPU."""
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    torch._inductor.config.freezing = True
    if not has_peer(peer, model):
        return None
    if isinstance(model, Body):
        body = copy.deepcopy(model)
        frozen = cast_weights(FusedBert(body.model) if peer == "fused" else body, dtype).cuda()
    else:
        frozen = _without_batch_norms(model, x).to("cuda", dtype, memory_format=torch.channels_last)
    if isinstance(frozen, timm.models.ResNet) and peer == "fused":
        return lambda x: _fused_resnet(frozen, x)
    mode = "max-autotune-no-cudagraphs" if peer == "max-autotune" else None
    forward: Forward = torch.compile(frozen, dynamic=False, fullgraph=True, mode=mode)
    return frozen if peer == "eager" else forward


def has_peer(peer: str, model: nn.Module) -> bool:
    if peer == "fused":
        is_bert = isinstance(model, Body) and model.model.config.model_type == "bert"
        return is_bert or isinstance(model, timm.models.ResNet)
    return peer != "max-autotune" or isinstance(model, timm.models.VisionTransformer)


def as_peers_like_it(x: torch.Tensor) -> torch.Tensor:
    return x.contiguous(memory_format=torch.channels_last) if x.dim() == 4 else x


def _without_batch_norms(model: nn.Module, x: torch.Tensor) -> nn.Module:
    """Folds each one that directly follows a convolution. timm's keep their activation."""
    model = copy.deepcopy(model)
    made_by: dict[torch.Tensor, str] = {}
    pairs: list[tuple[str, str]] = []

    def watch(name: str, module: nn.Module) -> Any:
        def note(_: nn.Module, inputs: tuple[torch.Tensor, ...], output: torch.Tensor) -> None:
            if isinstance(module, nn.Conv2d):
                made_by[output] = name
            elif isinstance(module, nn.BatchNorm2d) and inputs[0] in made_by:
                pairs.append((made_by[inputs[0]], name))

        return module.register_forward_hook(note)

    hooks = [watch(name, module) for name, module in model.named_modules()]
    model(x[:1])
    for hook in hooks:
        hook.remove()
    for conv_name, norm_name in pairs:
        conv: Any = model.get_submodule(conv_name)
        norm: Any = model.get_submodule(norm_name)
        model.set_submodule(conv_name, fuse_conv_bn_eval(conv, norm))
        model.set_submodule(norm_name, getattr(norm, "act", nn.Identity()))
    return model.requires_grad_(False)


def _fused_resnet(model: Any, x: torch.Tensor) -> Any:
    """Each convolution with its bias, residual and ReLU is one call of cuDNN."""

    def relu_of(conv: Any, x: torch.Tensor, residual: torch.Tensor | None = None) -> torch.Tensor:
        rest = (conv.bias, conv.stride, conv.padding, conv.dilation, conv.groups)
        if residual is None:
            return torch.cudnn_convolution_relu(x, conv.weight, *rest)
        return torch.cudnn_convolution_add_relu(x, conv.weight, residual, 1.0, *rest)

    x = model.maxpool(relu_of(model.conv1, x))
    for block in (*model.layer1, *model.layer2, *model.layer3, *model.layer4):
        *firsts, last = (conv for conv in block.children() if isinstance(conv, nn.Conv2d))
        residual = x if block.downsample is None else block.downsample(x)
        for conv in firsts:
            x = relu_of(conv, x)
        x = relu_of(last, x, residual)
    return model.forward_head(x)
