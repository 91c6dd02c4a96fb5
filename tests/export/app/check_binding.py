"""Checks the PyTorch package of an export of examples/app/layers.toml, on the GPU."""

import copy
import unittest

import layers
import torch
import torch.nn.functional as F


def rand(*shape, scale=1.0):
    tensor = (scale * torch.randn(shape, device="cuda")).half()
    return tensor.contiguous(memory_format=torch.channels_last) if len(shape) == 4 else tensor


def assert_near(got, want):
    torch.testing.assert_close(got.double(), want, rtol=3e-3, atol=3e-3)


class Binding(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)
        self.w, self.bias = rand(16, 8, 3, 3, scale=0.1), rand(16)
        self.conv = layers.Conv(self.w, self.bias)

    def expected(self, x):
        return F.max_pool2d(F.relu(F.conv2d(x.double(), self.w.double(), self.bias.double(), padding=1)), 2)

    def test_any_batch_eager_and_compiled(self):
        compiled = torch.compile(lambda x: self.conv(x * 2) + 1, fullgraph=True)
        for batch in (32, 3, 200):
            x = rand(batch, 8, 16, 16)
            assert_near(self.conv(x), self.expected(x))
            assert_near(compiled(x), self.expected(x * 2) + 1)
        self.assertEqual(self.conv(rand(0, 8, 16, 16)).shape, (0, 16, 8, 8))
        self.assertEqual([self.conv.match(32), self.conv.match(200)], ["exact", "near"])

    def test_a_copy_outlives_the_original(self):
        conv = copy.deepcopy(self.conv)
        del self.conv
        x = rand(5, 8, 16, 16)
        assert_near(conv(x), self.expected(x))

    def test_the_current_stream_is_used(self):
        x = rand(32, 8, 16, 16)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y = self.conv(x)
        x.copy_(rand(32, 8, 16, 16))
        graph.replay()
        assert_near(y, self.expected(x))

    def test_what_does_not_fit_is_refused(self):
        x = rand(4, 8, 16, 16)
        for bad, error, words in [
            (x.float(), TypeError, "must be torch.float16"),
            (x.cpu(), ValueError, "must be on cuda"),
            (x.contiguous(), ValueError, "channels_last"),
            (x[::2], ValueError, "strides"),
            (x[:, :4], ValueError, "shape"),
            (x[0], ValueError, "4 axes"),
            (x.clone().requires_grad_(), RuntimeError, "no backward pass"),
        ]:
            with self.subTest(words), self.assertRaisesRegex(error, words):
                self.conv(bad)
        with self.assertRaisesRegex(ValueError, "channels_last"):
            layers.Conv(self.w.contiguous(), self.bias)

    def test_a_misaligned_slice(self):
        a, b, bias = rand(50 * 1024 + 1)[1:].view(50, 1024), rand(256, 1024, scale=0.03), rand(256)
        assert_near(layers.Projection(bias)(a, b), F.linear(a.double(), b.double(), bias.double()))

    def test_an_update_in_place_with_scalars(self):
        relax = layers.Relax(torch.tensor([0, 0, 3.0, 0, 0], device="cuda"))

        def step(grid):
            relax(2, 0.5, grid)  # Each sweep doubles it.
            return grid + 1

        for call in (step, torch.compile(step, fullgraph=True)):
            grid = rand(7, 1024)
            before = grid.double()
            assert_near(call(grid), 4 * before + 1)
            assert_near(grid, 4 * before)
            self.assertGreater(grid._version, 0)
        with self.assertRaisesRegex(ValueError, "does not fit"):
            relax(2**40, 0.5, grid)

    def test_a_module_may_be_freed_during_a_capture(self):
        old = [layers.Conv(self.w, self.bias)]
        x, graph = rand(4, 8, 16, 16), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            old.clear()
            y = self.conv(x)
        graph.replay()
        self.assertTrue(torch.equal(y, self.conv(x)))

    def test_pytorch_accepts_the_op(self):
        torch.library.opcheck(torch.ops.layers.conv.default, (self.conv.handle, rand(4, 8, 16, 16)))


if __name__ == "__main__":
    unittest.main()
