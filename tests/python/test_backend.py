"""What the backend decides, with a stand-in for the GPU. test_gpu.py has the real one."""

import copy
import gc
import random
import tempfile
import unittest
import weakref
from pathlib import Path
from unittest import mock

import tilesmith
import torch
from stand_ins import Seen, on_the_cpu
from tilesmith import _native
from tilesmith.backend import backend, fingerprints
from torch import nn


def small_cnn():
    layers = [nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 8, 1)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 5)).eval()


class Gap(nn.Module):
    """Sorting is not covered. The outputs include a view, an integer and an input."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(8, 8), nn.Linear(8, 8)
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        self.calls += 1
        hidden = self.first(x).relu()
        y = self.second(hidden.sort(1).values) + hidden
        return y, hidden[:, 1::2].T, y.argmax(1), x


class Backend(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)
        self.enterContext(on_the_cpu())
        self.model, self.x = small_cnn(), torch.randn(4, 3, 6, 6)
        self.compiled = torch.compile(self.model, backend=backend)

    def expect_right(self, x=None, **tolerances):
        x = self.x if x is None else x
        torch.testing.assert_close(self.compiled(x), self.model(x), **tolerances)

    def test_a_whole_model_is_fused_and_needs_no_inductor(self):
        self.expect_right()
        self.expect_right()
        self.assertEqual((Seen.plugins(), Seen.inductor), (["conv2d", "conv2d", "pool", "gemm"], []))
        self.assertEqual(Seen.loads[0].calls, 2)

    def test_what_is_not_covered_goes_to_inductor_with_one_line(self):
        self.model = Gap()
        self.compiled = torch.compile(self.model, backend=backend)
        with self.assertLogs("tilesmith") as logs:
            for batch in (4, 5, 6):
                self.expect_right(torch.randn(batch, 8))
        self.assertIn("aten.sort, aten.argmax (no plugin has this operator)", logs.output[0])
        self.assertEqual(Seen.inductor[0].count("tilesmith.run.default"), 2)
        self.assertEqual((self.model.calls, [each.calls for each in Seen.loads]), (6, [1, 1, 2, 2]))

    def test_what_is_left_before_the_first_product_cuts_no_part(self):
        first, second = nn.Linear(8, 8), nn.Linear(8, 8)
        self.model = lambda x: second(first(x) * (x + 1).sort().values.relu())
        self.compiled = torch.compile(self.model, backend=backend)
        with self.assertLogs("tilesmith"):
            self.expect_right(torch.randn(4, 8))
        self.assertEqual(len(Seen.loads), 1)

    def test_every_kind_of_change_to_a_weight_shows_in_the_next_call(self):
        first, norm = self.model[0], self.model[1]
        changes = [
            lambda: first.weight.mul_(2),
            lambda: norm.running_mean.data.add_(1),
            lambda: self.model.load_state_dict(small_cnn().state_dict()),
            lambda: setattr(first.bias, "data", torch.randn(8)),
        ]
        self.expect_right()
        for change in changes:
            change()
            self.expect_right()
        self.assertEqual((len(Seen.loads), len(Seen.tunings)), (5, 1))

    def test_two_models_of_one_class_keep_their_own_weights(self):
        other = small_cnn()
        for _ in range(2):
            self.expect_right()
            torch.testing.assert_close(torch.compile(other, backend=backend)(self.x), other(self.x))
        self.assertEqual([each.calls for each in Seen.loads], [2, 2])

    def test_weights_that_keep_changing_are_left_to_pytorch(self):
        for _ in range(12):
            self.model[0].weight.data.mul_(1.1)
            self.expect_right()
        self.assertEqual(len(Seen.loads), 5)

    def test_a_tensor_that_is_set_for_each_call_is_not_packed_for_ever(self):
        shifts = [torch.randn(8) for _ in range(12)]
        for shift in shifts:
            self.model[1].running_mean = shift
            self.expect_right()
        self.assertLess(len(Seen.loads), 8)

    def test_a_part_must_get_its_batch_from_an_input(self):
        dense, queries = nn.Linear(8, 8), nn.Parameter(torch.randn(1, 3, 8))
        self.model = lambda x: (dense(queries.expand(len(x), -1, -1)), x.cumsum(1))
        self.compiled = torch.compile(self.model, backend=backend)
        with self.assertLogs("tilesmith"):
            for batch in (4, 5):
                self.expect_right(torch.randn(batch, 8))

    def test_integers_that_f32_rounds_are_compared_by_inductor(self):
        dense = nn.Linear(8, 8)
        self.model = lambda ids: dense(ids.sign().float()) * (ids == 2**24 + 1)
        self.compiled = torch.compile(self.model, backend=backend)
        with self.assertLogs("tilesmith"):
            for value in (1, 2**24):
                self.expect_right(torch.full((4, 8), value))

    def test_a_graph_that_cannot_be_traced_this_way_is_inductors(self):
        def clip(layer, _):
            layer.weight.data = layer.weight.data.clamp(-0.1, 0.1)

        self.model[0].register_forward_pre_hook(clip)
        with self.assertLogs("tilesmith"):
            self.expect_right()

    def test_tensors_of_inference_mode_count_no_changes(self):
        with torch.inference_mode():
            self.model = copy.deepcopy(self.model)
            self.compiled = torch.compile(self.model, backend=backend)
            self.expect_right()
            self.model[0].weight.mul_(2)
            self.expect_right()
        self.assertEqual(len(Seen.loads), 2)

    def test_a_far_batch_is_tuned_anew(self):
        for batch in (4, 5, 8, 3, 40):
            self.expect_right(torch.randn(batch, 3, 6, 6))
        self.assertEqual([each.network.table["batch"] for each in Seen.loads], [[1], [5], [40]])

    def test_autocast_gives_16_bit_layers(self):
        with torch.autocast("cpu", torch.bfloat16):
            self.expect_right(rtol=0, atol=0.02)
        self.assertEqual(
            {
                layer["dtype"]
                for layer in Seen.loads[0].network.layers.values()
                if layer["plugin"] != "pointwise"
            },
            {"bf16"},
        )

    def test_tf32_is_used_where_pytorch_uses_it(self):
        with torch.backends.cudnn.flags(allow_tf32=True):
            self.compiled(self.x)
        types = {(layer["plugin"], layer["dtype"]) for layer in Seen.loads[0].network.layers.values()}
        self.assertLessEqual({("conv2d", "tf32"), ("gemm", "f32")}, types)
        self.expect_right()
        self.assertEqual({layer["dtype"] for layer in Seen.loads[1].network.layers.values()}, {"f32"})

    def expect_refusal(self, reason):
        with self.assertLogs("tilesmith", "WARNING") as logs:
            self.expect_right()
            self.expect_right()
        self.assertEqual(len(logs.output), 1)
        self.assertIn(reason, logs.output[0])

    def test_a_wrong_part_is_not_used(self):
        Seen.fault = 1.0001
        self.expect_refusal("its relative error is 1.0e-04")

    def test_a_slower_part_is_not_used(self):
        Seen.times = [10, 8, 9]
        self.expect_refusal("it takes 10.0 us, and Inductor takes 9.0 us")

    def test_a_later_process_neither_races_nor_looks_for_gaps_again(self):
        self.expect_right()
        torch.compiler.reset()
        Seen.times = [10, 8, 9]
        with mock.patch.object(_native, "call", wraps=_native.call) as call:
            self.expect_right()
        self.assertNotIn("find_uncovered", [each.args[0] for each in call.mock_calls])
        self.assertEqual((len(Seen.loads), Seen.times), (2, [10, 8, 9]))
        self.compiled = torch.compile(self.model, backend=backend, options={"fresh": True})
        self.expect_refusal("Inductor takes 9.0 us")

    def test_an_output_that_is_a_view_of_an_input_stays_one(self):
        dense, x = nn.Linear(8, 8), torch.randn(4, 8)
        y, row = torch.compile(lambda x: (dense(x), x[1]), backend=backend)(x)
        torch.testing.assert_close(y, dense(x))
        self.assertIs(row._base, x)

    def test_fingerprints_are_read_directly_and_agree_with_pytorch(self):
        self.assertIsNotNone(fingerprints.find_offsets())
        with torch.inference_mode():
            uncounted = torch.zeros(3)
        values = (3, nn.Parameter(torch.zeros(4)), torch.zeros(9)[2:], uncounted, torch.zeros(0))
        places, dice, seen = [1, 2, 3, 4], random.Random(0), set()
        read, spare = fingerprints.fingerprint_of(places), torch.zeros(5, 4)
        for _ in range(200):
            tensor = dice.choice(values[1:3])
            if dice.random() < 0.2:
                tensor.add_(1)
            else:
                tensor.data = spare[dice.randrange(5)]
            seen.add((read(values), fingerprints._ask_each(places, values)))
        self.assertEqual([len(set(column)) for column in zip(*seen)], [len(seen)] * 2)

    def test_a_call_that_needs_gradients_is_inductors(self):
        with torch.enable_grad():
            self.expect_refusal("needs gradients")
            self.compiled(self.x).sum().backward()
        self.assertIsNotNone(self.model[0].weight.grad)

    def test_shared_weights_count_for_each_layer(self):
        self.model, self.x = nn.Sequential(*[nn.Linear(8, 8)] * 3), torch.randn(4, 8)
        self.compiled = torch.compile(self.model, backend=backend)
        with mock.patch("tilesmith.backend.MOST_WEIGHTS", 200):
            self.expect_refusal("more than 200 weights")

    def test_a_squeeze_and_excite_is_one_step_at_any_batch(self):
        gates = [nn.AdaptiveAvgPool2d(1), nn.Conv2d(3, 8, 1), nn.ReLU(), nn.Conv2d(8, 3, 1), nn.Sigmoid()]
        self.model = nn.Sequential(*gates).half()
        self.compiled = torch.compile(self.model, backend=backend)
        self.expect_right(self.x.half())
        self.assertEqual(Seen.plugins(), ["pool", "mlp"])

    def test_sizes_other_than_the_batch_must_stay(self):
        torch._dynamo.mark_dynamic(self.x, 2)
        self.expect_refusal("a size other than the batch changes")

    def test_options_are_keys_of_the_search_and_a_folder(self):
        out = Path(self.enterContext(tempfile.TemporaryDirectory()))
        torch.compile(self.model, backend=backend, options={"max_trials": 3, "out": out})(self.x)
        self.assertEqual(Seen.tunings, [(out / "part1", {"max_trials": 3})])
        self.assertTrue(tilesmith.check(out / "part1/model.toml").passed)
        with self.assertRaisesRegex(Exception, "did you mean 'max_trials'"):
            torch.compile(self.model, backend=backend, options={"max_trial": 3})(self.x)

    def test_the_check_of_the_weights_is_an_option(self):
        self.expect_right()
        torch.compile(self.model, backend=backend, options={"weight_check": "always"})(self.x)
        self.assertEqual([each.reads_all for each in Seen.loads], [(True, False), (True, True)])
        with self.assertRaisesRegex(Exception, "expected one of always, calls, slices, not 'never'"):
            torch.compile(self.model, backend=backend, options={"weight_check": "never"})(self.x)

    def test_an_engine_goes_with_its_model(self):
        self.expect_right()
        loaded = weakref.ref(Seen.loads.pop())
        del self.model, self.compiled
        gc.collect()
        self.assertIsNone(loaded())
