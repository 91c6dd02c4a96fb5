"""With --write FILE, saves a small residual network as ONNX. Otherwise checks its f16 export on the GPU."""

import importlib
import sys
import unittest

import torch
from torch import nn

SIDE, WIDTH = 28, 128


class Residual(nn.Module):
    """Its steps are so short that several are under way at once, and the arena reuses their memory."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, WIDTH, 3, 2, 1), nn.ReLU())
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Conv2d(WIDTH, WIDTH, 3, padding=1), nn.ReLU(), nn.Conv2d(WIDTH, WIDTH, 1))
            for _ in range(8)
        )
        self.head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(WIDTH, 100))

    def forward(self, x):
        x = self.stem(x)
        for block in self.blocks:
            x = torch.relu(x + block(x))
        return self.head(x)


def make_model():
    torch.manual_seed(0)
    return Residual().eval().requires_grad_(False)


class Model(unittest.TestCase):
    def setUp(self):
        self.export = importlib.import_module("residual").Model()

    def test_any_batch(self):
        exact, rounded = make_model().double(), make_model().half().float()
        for batch in (8, 1, 3, 200):
            x = torch.randn(batch, 3, SIDE, SIDE)
            some = torch.linspace(0, batch - 1, min(batch, 8)).long()
            expected = exact(x[some].double())
            with torch.autocast("cpu", torch.float16):
                limit = 2 * (rounded(x[some]) - expected).square().mean().sqrt()
            error = (self.export(x.cuda()).cpu()[some] - expected).square().mean(1).sqrt().max()
            self.assertLess(error, limit, f"at batch {batch}")
        self.assertEqual(self.export(x[:0].cuda()).shape, (0, 100))

    def test_ten_thousand_replays_give_the_same_bits(self):
        # The inputs alternate, so a step that reads too early finds the other one's values.
        inputs = torch.randn(2, 8, 3, SIDE, SIDE, device="cuda")
        expected = [self.export(x) for x in inputs]
        differences = torch.zeros((), dtype=torch.int64, device="cuda")
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for x, y in zip(inputs, expected):
                differences += (self.export(x) != y).sum()
        for _ in range(10_000):
            graph.replay()
        self.assertEqual(differences.item(), 0)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--write"]:
        example, axes = (torch.zeros(2, 3, SIDE, SIDE),), {"x": {0: "batch"}}
        torch.onnx.export(
            make_model(), example, sys.argv[2], input_names=["x"], dynamic_axes=axes, dynamo=False
        )
    else:
        unittest.main()
