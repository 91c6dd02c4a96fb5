"""Each ATen operator that the backend covers computes in a network what it does in PyTorch."""

import os
import random
import unittest

import torch
import torch.nn.functional as F
from stand_ins import Seen, on_the_cpu
from tilesmith.backend import backend
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

torch.manual_seed(0)
CHANNELS, SIDE = 8, 6
VECTOR, PICKS = torch.randn(CHANNELS), torch.tensor([3, 0, -1, 3])
for like_a_buffer in (VECTOR, PICKS):
    torch._dynamo.mark_static_address(like_a_buffer)


def settled(norm):
    for tensor in (*norm.parameters(), *norm.buffers()):
        if tensor.is_floating_point():
            tensor.data.uniform_(0.5, 1.5)
    return norm


def overwritten(x):
    y = x.clone()
    y[:, 2:5] = x[:, :3].relu()
    return y


def attention(x, mask=False, **options):
    heads = x.flatten(2).mT.unflatten(2, (1, CHANNELS)).transpose(1, 2).repeat(1, 2, 1, 4)
    bias = x.flatten(2)[:, :1, None] if mask else None
    return F.scaled_dot_product_attention(heads, heads.sin(), heads.cos(), bias, **options).flatten(1)


# Each takes images of any size, and those in KEEPERS keep their shape.
KEEPERS = [
    *(F.relu, F.relu6, F.silu, F.gelu, F.hardswish, F.hardsigmoid, F.mish, F.elu, F.selu, F.softplus),
    *(torch.sigmoid, torch.tanh, torch.erf, torch.sin, torch.cos, torch.neg),
    lambda x: F.gelu(x, approximate="tanh") + F.leaky_relu(x, 0.2),
    lambda x: (x.abs() + 1).log() - (x * x + 1).rsqrt() * (x.abs() + 2).sqrt().reciprocal(),
    lambda x: torch.add(x.exp().clamp(max=3), x.clamp_min(-0.5) ** 2, alpha=-0.5) / 3,
    lambda x: torch.addcmul(1 - x, x.maximum(x.mT), x.minimum(x.flip(2, 3)), value=0.25),
    lambda x: torch.where((x > 0.1) & ~(x >= 0.7) | (x < -1), x, 2 * x).masked_fill(x <= -1.5, 4),
    lambda x: x.roll((1, -2), (1, 3)) + torch.ones_like(x) * x.mean((2, 3), keepdim=True),
    lambda x: x.softmax(1) + x.log_softmax(-1) + F.normalize(x) + x.amax(1, keepdim=True),
    lambda x: F.layer_norm(x.permute(0, 2, 3, 1), [CHANNELS], VECTOR).permute(0, 3, 1, 2),
    lambda x: torch.cat(x.split([3, 5], 1)[::-1], 1) + torch.stack(x.unbind(2)[::-1], 2),
    lambda x: x.unflatten(1, (2, 4)).transpose(1, 2).flatten(1, 2),
    overwritten,
    nn.PReLU(CHANNELS),
    settled(nn.BatchNorm2d(CHANNELS)),
    settled(nn.BatchNorm2d(CHANNELS, affine=False)),
    settled(nn.GroupNorm(2, CHANNELS)),
    settled(nn.LayerNorm([SIDE, SIDE])),
    settled(nn.RMSNorm(SIDE, 1e-5)),
    nn.Linear(SIDE, SIDE),
    nn.Conv2d(CHANNELS, CHANNELS, 3, padding=2, dilation=2, groups=2),
    nn.Conv2d(CHANNELS, CHANNELS, 3, padding=1, padding_mode="reflect"),
    nn.utils.parametrizations.weight_norm(nn.Conv2d(CHANNELS, CHANNELS, 1)),
    nn.MaxPool2d(3, 1, 1),
    nn.AvgPool2d(3, 1, 1, count_include_pad=False),
]
OTHERS = [
    nn.MaxPool2d(3, 2, ceil_mode=True),
    nn.AvgPool2d(3, 2, 1, ceil_mode=True),
    nn.AdaptiveAvgPool2d(1),
    nn.AdaptiveAvgPool2d((2, 3)),
    nn.AdaptiveMaxPool2d(2),
    nn.ConvTranspose2d(CHANNELS, 4, 3, 2, 1, output_padding=1),
    nn.Sequential(nn.Flatten(2), nn.Conv1d(CHANNELS, 4, 3, 2)),
    nn.PixelShuffle(2),
    nn.GLU(1),
    nn.Upsample(scale_factor=2),
    nn.Upsample((9, 11), mode="bilinear"),
    nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True),
    lambda x: F.pad(x, (1, 2, -1, 0), value=1.5) + F.pad(x, (2, 1, 0, 0), mode="replicate")[:, :, 1:],
    lambda x: x[:, 1:-1:2, -1].repeat(1, 2, 1) + x[:, 0].sum(1, keepdim=True),
    lambda x: x[:, :, PICKS] @ x.index_select(2, PICKS.abs()).mT,
    attention,
    lambda x: attention(x, is_causal=True, scale=0.3),
    lambda x: attention(x, mask=True),
    lambda x: F.scaled_dot_product_attention(x[:, 0], x[:, 1], x[:, 2, :, :4]),
    nn.Upsample(scale_factor=1.4),
    nn.Upsample((9, 74)),
    nn.Upsample(scale_factor=(1.4, 0.8), mode="bilinear", align_corners=True),
    lambda x: ((x[..., :2] @ x[..., 2:4].mT).softmax(-1) @ x.sin()) + (x @ x.mT).softmax(-1) @ x[..., :1],
    lambda x: x[:, PICKS.view(2, 2, 1, 1), PICKS[:3]],
]


class Branches(nn.Module):
    """Each of `filters` is the arguments of a convolution, or None for the input itself."""

    def __init__(self, *filters, **shared):
        super().__init__()
        layers = (
            nn.Conv2d(CHANNELS, CHANNELS, **each | shared) if each else nn.Identity() for each in filters
        )
        self.each = nn.ModuleList(nn.Sequential(layer, settled(nn.BatchNorm2d(CHANNELS))) for layer in layers)

    def forward(self, x):
        return sum(branch(x) for branch in self.each)


class Chain(nn.Module):
    """A part needs a convolution."""

    def __init__(self, *pieces):
        super().__init__()
        self.first = nn.Conv2d(3, CHANNELS, 1)
        self.held = nn.ModuleList(each for each in pieces if isinstance(each, nn.Module))
        self.pieces = pieces

    def forward(self, x):
        x = self.first(x)
        for piece in self.pieces:
            x = piece(x)
        return x * 1


class Rules(unittest.TestCase):
    def check(self, model, is_dynamic, memory_format):
        with on_the_cpu(), self.assertNoLogs("tilesmith", "WARNING"):
            compiled = torch.compile(model.eval(), backend=backend, fullgraph=True)
            for batch in (2, 3) if is_dynamic else (2,):
                x = torch.randn(batch, 3, SIDE, SIDE).contiguous(memory_format=memory_format)
                if is_dynamic:
                    torch._dynamo.mark_dynamic(x, 0)
                got, expected = compiled(x), model(x)
                torch.testing.assert_close(got, expected, rtol=1e-4, atol=1e-5)
        self.assertEqual((len(Seen.loads), Seen.inductor), (1, []))

    def test_each_alone(self):
        for number, piece in enumerate(OTHERS):
            with self.subTest(number=number):
                formats = [torch.contiguous_format, torch.channels_last]
                self.check(Chain(piece), number % 2 == 0, formats[number // 2 % 2])

    def test_what_becomes_few_steps(self):
        weight = nn.Parameter(torch.randn(CHANNELS, 5), requires_grad=False)
        for piece, plugins in (
            (nn.Upsample(scale_factor=2, mode="bilinear"), ["pointwise"]),
            (nn.Upsample(scale_factor=2), ["pointwise"]),
            (lambda x: x.flatten(2).mT.bmm(weight.expand(x.shape[0], -1, -1)), ["gemm"]),
            (lambda x: (x[..., :2] @ x[..., 2:4].mT).softmax(-1) @ x, ["attention"]),
        ):
            for is_dynamic in (False, True):
                with self.subTest(plugins=plugins, is_dynamic=is_dynamic):
                    self.check(Chain(piece), is_dynamic, torch.contiguous_format)
                    steps = [step for step in Seen.plugins()[1:] if step != "pointwise" or step in plugins]
                    self.assertEqual(steps, plugins)

    def test_branches_merge_where_one_filter_covers_the_others(self):
        def taps(size, padding=0, **others):
            return {"kernel_size": size, "padding": padding, **others}

        for branches, convolutions in (
            (Branches(taps(1), None, taps(3, 1), groups=2), 1),
            (Branches(taps(5, 2), taps((1, 3), (0, 1)), taps(3, 1), stride=2), 1),
            (Branches(None, taps(3, 2, dilation=2), taps(1), groups=CHANNELS), 1),
            (Branches(taps(3, 2, dilation=2), taps(3, 1)), 2),
            (Branches(taps((3, 1), (1, 0)), taps((1, 3), (0, 1))), 2),
            (Branches(taps(3, 1, groups=2), taps(1)), 2),
        ):
            with self.subTest(branches=branches):
                self.check(Chain(branches), convolutions == 1, torch.channels_last)
                self.assertEqual(Seen.plugins().count("conv2d"), 1 + convolutions)

    def test_heads_are_widened_in_the_weights_of_their_projection(self):
        dense = nn.Linear(CHANNELS, 22)

        def attend(x):
            q, k, v = dense(x.flatten(2).mT).unflatten(2, (2, 11)).transpose(1, 2).split([3, 3, 5], 3)
            return (q @ k.mT).softmax(-1) @ v

        for dtype, head_size in ((torch.float32, 5), (torch.float16, 8)):
            with on_the_cpu(), self.assertNoLogs("tilesmith", "WARNING"):
                model, x = Chain(attend).to(dtype), torch.randn(2, 3, SIDE, SIDE, dtype=dtype)
                dense.to(dtype)
                torch.testing.assert_close(
                    torch.compile(model, backend=backend)(x), model(x), rtol=0, atol=2e-3
                )
            (layer,) = (each for each in Seen.loads[0].network.layers.values() if "head_size" in each)
            self.assertEqual((layer["head_size"], layer["packed"]), (head_size, True))

    def test_pytorchs_plain_attention_stays_in_16_bits(self):
        dense = nn.Linear(CHANNELS, 24).half()

        def attend(x):
            q, k, v = dense(x.flatten(2).mT).unflatten(2, (3, 2, 4)).permute(2, 0, 3, 1, 4)
            return F.scaled_dot_product_attention(q, k, v, x.flatten(2)[:, :1, None] > -0.5)

        with on_the_cpu(), self.assertNoLogs("tilesmith", "WARNING"), sdpa_kernel(SDPBackend.MATH):
            model, x = Chain(attend).half(), torch.randn(2, 3, SIDE, SIDE).half()
            torch.testing.assert_close(torch.compile(model, backend=backend)(x), model(x), rtol=0, atol=2e-3)
        (layer,) = (each for each in Seen.loads[0].network.layers.values() if "head_size" in each)
        self.assertEqual((layer["dtype"], layer["head_size"], layer["packed"]), ("f16", 8, True))

    def test_arithmetic_that_the_model_does_in_f32_keeps_an_attention_there(self):
        dense = nn.Linear(CHANNELS, 24).half()
        for number, rest in enumerate(
            (
                lambda scores, v, a, b: (scores + a * 0.7071).softmax(-1) @ v,
                lambda scores, v, a, b: (scores + a + b).softmax(-1) @ v,
                lambda scores, v, a, b: scores.softmax(-1) @ (v * 0.01),
            )
        ):

            def attend(x, rest=rest):
                q, k, v = dense(x.flatten(2).mT).unflatten(2, (3, 2, 4)).permute(2, 0, 3, 1, 4).float()
                a, b = (x.flatten(2)[:, first : first + 1, None].float() for first in (0, 1))
                return rest(q @ k.mT, v, a, b).half()

            with self.subTest(number=number), on_the_cpu():
                torch.compile(Chain(attend).half(), backend=backend)(torch.randn(2, 3, SIDE, SIDE).half())
                (layer,) = (each for each in Seen.loads[0].network.layers.values() if "head_size" in each)
                self.assertEqual(layer["dtype"], "f32")

    def test_tiny_scales_stay_out_of_the_weights_of_branches_in_f16(self):
        branches = Branches({"kernel_size": 3, "padding": 1}, {"kernel_size": 1}, bias=False)
        for _, norm in branches.each:
            norm.weight.data[:] = torch.tensor([5e-3] + [1e-6] * (CHANNELS - 1))
            norm.bias.data[:] = norm.running_mean[:] = 0
        model, x = Chain(branches).eval().half(), 2000 * torch.randn(2, 3, SIDE, SIDE).half()
        with on_the_cpu():
            y = torch.compile(model, backend=backend)(x).double()
            exact = model.double()(x.double())
        errors = (y - exact).square().sum((0, 2, 3)) / exact.square().sum((0, 2, 3))
        self.assertLess(errors.max().sqrt(), 2e-3)

    def test_a_scale_that_only_some_resizes_heed_is_left_to_inductor(self):
        with on_the_cpu(), self.assertLogs("tilesmith") as logs:
            model = Chain(lambda x: F.interpolate(x, scale_factor=1.1))
            torch.compile(model, backend=backend)(torch.zeros(2, 3, SIDE, SIDE))
        self.assertIn("its scale gives no whole size", logs.output[0])

    def test_random_chains(self):
        draw = random.Random(os.environ.get("TILESMITH_IMPORT_SEED", "0"))
        pieces = draw.sample(KEEPERS, len(KEEPERS))
        for first in range(0, len(pieces), 4):
            with self.subTest(numbers=[KEEPERS.index(each) for each in pieces[first : first + 4]]):
                memory_format = draw.choice([torch.contiguous_format, torch.channels_last])
                self.check(Chain(*pieces[first : first + 4]), draw.random() < 0.5, memory_format)
