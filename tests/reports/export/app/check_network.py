"""Checks the PyTorch package of `with_two_outputs` in tests/support/small_network.hpp, on the GPU."""

import copy
import json
import pickle
import struct
import tempfile
import unittest
from pathlib import Path

import small
import torch

EXPORTED = Path(small.__file__).with_name("weights") / "net.safetensors"
FILE = EXPORTED.read_bytes()
HEADER_END = 8 + int.from_bytes(FILE[:8], "little")
START, END = (HEADER_END + at for at in json.loads(FILE[8:HEADER_END])["first.w"]["data_offsets"])
W = torch.frombuffer(bytearray(FILE[START:END]), dtype=torch.float32).view(8, 8)


def assert_right(outputs, x, w=W):
    y = 2 * x.flatten(1).double() @ w.cuda().double().T
    torch.testing.assert_close(tuple(outputs), (y.float(), 2 * y.float()))


class Network(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)
        self.net = small.Net()
        self.x = torch.randn(32, 2, 4, device="cuda")

    def test_any_batch_eager_and_compiled(self):
        compiled = torch.compile(lambda x: self.net(x * 2), fullgraph=True)
        for batch in (32, 3, 200):
            x = torch.randn(batch, 2, 4, device="cuda")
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
            file.write_bytes(FILE[:START] + struct.pack("<64f", *W.T.flatten().tolist()) + FILE[END:])
            assert_right(small.Net(file)(self.x), self.x, W.T)
            file.write_bytes(FILE[:-1])
            self.assertRaisesRegex(ValueError, "other.safetensors: .*cut short", small.Net, file)

    def test_what_does_not_fit_is_refused(self):
        self.assertRaisesRegex(TypeError, "float32", self.net, self.x.half())
        self.assertRaisesRegex(ValueError, "strides", self.net, self.x.mT.contiguous().mT)
        self.assertRaisesRegex(ValueError, "shape", self.net, self.x[:, :1])


if __name__ == "__main__":
    unittest.main()
