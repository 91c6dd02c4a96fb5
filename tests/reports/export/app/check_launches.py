"""Checks the export of launches.toml on the GPU."""

import unittest

import families
import torch


def nearest_texels(texels):
    """What `sample` reads from a volume, with its edges clamped."""
    i = torch.arange(4096, device="cuda")
    places = [
        ((i * (7 + 6 * axis) + i // 97) % (12 * side) // 4 - side).clamp(0, side - 1)
        for axis, side in enumerate((16, 8, 4))
    ]
    return texels[places[2], places[1], places[0], 1]


class Launches(unittest.TestCase):
    def check(self, name, shape, expected):
        """New contents at an old address must show, in a call and in a graph's replay."""
        module, x = families.by_name[name](), torch.randn(shape, device="cuda")
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            replayed = module(x)
        for _ in range(2):
            x.normal_()
            graph.replay()
            for y in (replayed, module(x), module(x.clone())):
                torch.testing.assert_close(
                    y, expected(x, y), rtol=1e-4, atol=1e-2 if name == "table" else 1e-4
                )

    def test_cooperative(self):
        for n in (500000, 77, 3000001):
            self.check("cooperative", [n], lambda x, _: x.flip(0) ** 2)

    def test_children(self):
        self.check("children", [3000], lambda x, _: x.flip(0) ** 2)

    def test_texture_in_place(self):
        self.check("fetched", [16, 2], lambda x, _: x[:, 1].repeat(256))

    def test_copied_texture(self):
        self.check("volume", [4, 8, 16, 2], lambda x, _: nearest_texels(x))

    def test_table(self):
        self.check("table", [300, 51], lambda x, _: (torch.arange(1, 301, device="cuda")[:, None] * x).sum(0))

    def test_parts(self):
        self.check("parts", [960], lambda x, y: x.view(len(y), -1).sum(1))


unittest.main()
