"""Checks the PyTorch package of an export of tests/support/product_network.hpp, on the GPU."""

import copy
import pickle
import struct
import tempfile
import unittest
from pathlib import Path

import small
import torch

EXPORTED = Path(small.__file__).with_name("weights") / "net.safetensors"


def assert_right(outputs, x, w=(1, 2, 3, 4)):
    y = 2 * x.double() @ torch.tensor(w, device="cuda").double()
    torch.testing.assert_close(tuple(outputs), (y.float(), 2 * y.float()))


class Network(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)
        self.net = small.Net()
        self.x = torch.randn(32, 4, 4, device="cuda")

    def test_any_batch_eager_and_compiled(self):
        compiled = torch.compile(lambda x: self.net(x * 2), fullgraph=True)
        for batch in (32, 3, 200):
            x = torch.randn(batch, 4, 4, device="cuda")
            assert_right(self.net(x), x)
            assert_right(compiled(x), x * 2)
        assert_right(self.net(self.x[:0]), self.x[:0])

    def test_its_first_call_can_be_captured(self):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            outputs = self.net(self.x)
        self.x.normal_()
        graph.replay()
        assert_right(outputs, self.x)

    def test_copies_outlive_the_original(self):
        copies = [copy.deepcopy(self.net), pickle.loads(pickle.dumps(self.net)).cuda()]
        del self.net
        for net in copies:
            assert_right(net(self.x), self.x)

    def test_other_weights_are_used_or_refused(self):
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder) / "other.safetensors"
            file.write_bytes(EXPORTED.read_bytes()[:-16] + struct.pack("<4f", 4, 0, -1, 2))
            assert_right(small.Net(file)(self.x), self.x, (4, 0, -1, 2))
            file.write_bytes(EXPORTED.read_bytes()[:-1])
            self.assertRaisesRegex(ValueError, "other.safetensors: .*cut short", small.Net, file)

    def test_what_does_not_fit_is_refused(self):
        self.assertRaisesRegex(TypeError, "float32", self.net, self.x.half())
        self.assertRaisesRegex(ValueError, "strides", self.net, self.x.mT)
        self.assertRaisesRegex(ValueError, "shape", self.net, self.x[:, :2])


if __name__ == "__main__":
    unittest.main()
