"""Tests the parts of the benchmark command that need neither a GPU nor PyTorch."""

import random
import sqlite3
import sys
import tempfile
import tomllib
import unittest
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

from harness import chart, draw, protocol, results, table
from harness.results import Peer, Result, Timing, Winner
from harness.rows import DEFAULT_CONFIGS, SUITE, InputError, choose_rows, config_text, read_rows, read_targets
from harness.tuner import StageError, parse_problem
from rivals import kernel_tuner_race, launch, sgemm, triton_race


def peer(name: str, time_us: float, winner_us: float = 10, tie: bool = False) -> Peer:
    return Peer(name, Timing(time_us, 0.1, "cold"), Timing(winner_us, 0.1, "cold"), tie)


def result(name: str, target: float | None, **peers: Peer) -> Result:
    winner = Winner("wgmma", {"STAGES": 4}, Timing(10, 0.1, "cold"), {}, 5, {"ok": 9}, [])
    return Result("gemm", name, "key", target, {"GPU": "A"}, winner, peers)


class Rows(unittest.TestCase):
    def test_each_row_of_the_suite_has_one_target(self) -> None:
        names = [row.name for row in choose_rows([*DEFAULT_CONFIGS, SUITE / "quantised.toml"], [])]
        self.assertCountEqual(names, read_targets(SUITE))

    def test_held_out_rows_have_none(self) -> None:
        for name in ("gemm-held-out.toml", "layers-held-out.toml"):
            self.assertEqual({row.target for row in read_rows(SUITE / name)}, {None})

    def test_only_chooses_across_configs(self) -> None:
        rows = choose_rows(DEFAULT_CONFIGS, ["mnist-1", "odd"])
        self.assertEqual([(row.config.stem, row.name) for row in rows], [("gemm", "odd"), ("mlp", "mnist-1")])
        with self.assertRaisesRegex(InputError, "no row even"):
            choose_rows(DEFAULT_CONFIGS, ["even"])

    def test_refuses_what_is_not_a_list_of_rows(self) -> None:
        for text in ["[", "", "[[layer]]\nm = 1", '[[layer]]\nname = "a"\nm = [1, 2]']:
            with self.subTest(text), tempfile.TemporaryDirectory() as folder, self.assertRaises(InputError):
                Path(folder, "a.toml").write_text(text)
                read_rows(Path(folder, "a.toml"))

    def test_a_written_config_reads_back(self) -> None:
        layers = [row.layer for row in choose_rows(DEFAULT_CONFIGS, [])] + [{"name": 'a "b"\n\U0001f600'}]
        self.assertEqual(tomllib.loads(config_text(layers))["layer"], layers)

    def test_a_drawn_layer_keeps_its_shape_and_stays_affordable(self) -> None:
        layer = {"plugin": "gemm", "layout": "nt", "m": 128, "n": 11008, "k": 4096}
        dice = random.Random(1)
        drawn = [draw.vary(layer, True, dice) for _ in range(300)]
        self.assertEqual({each["dtype"] for each in drawn}, {"f16", "bf16", "tf32", "f32", "e4m3"})
        self.assertEqual((min(each["m"] for each in drawn), max(each["m"] for each in drawn)), (1, 4096))
        self.assertTrue(all(draw.shape_of(each) == draw.shape_of(layer) for each in drawn))


class Results(unittest.TestCase):
    def test_each_ratio_is_of_its_own_race(self) -> None:
        row = result("a", 1, vendor=peer("cuBLASLt", 12), eager=peer("eager", 13, winner_us=12.5))
        self.assertIs(row.fastest_peer, row.peers["eager"])
        self.assertAlmostEqual(row.peers["eager"].ratio, 1.04)

    def test_a_tie_meets_no_target_above_one(self) -> None:
        cases = [
            (1, 10, False, "yes"),
            (1, 9.9, True, "tie"),
            (1, 9.9, False, "no"),
            (1.05, 10.4, True, "no"),
        ]
        for target, time_us, tie, verdict in cases:
            self.assertEqual(result("a", target, vendor=peer("v", time_us, tie=tie)).verdict, verdict)

    def test_a_tie_with_one_peer_does_not_excuse_a_loss_to_another(self) -> None:
        self.assertEqual(result("a", 1, vendor=peer("v", 9.8, tie=True), eager=peer("e", 9.9)).verdict, "no")

    def test_a_failed_peer_leaves_the_target_open(self) -> None:
        row = result("a", 1, vendor=peer("v", 20))
        row.errors["compile"] = "out of memory"
        self.assertEqual(row.verdict, "unknown")

    def test_survive_the_file(self) -> None:
        rows = [result("a", 1, vendor=peer("v", 20)), Result("mlp", "b", "key", errors={"tune": "no GPU"})]
        with tempfile.TemporaryDirectory() as folder:
            results.save(Path(folder, "results.json"), rows)
            self.assertEqual(results.load(Path(folder, "results.json")), rows)

    def test_the_later_one_wins_a_merge(self) -> None:
        merged = results.merge([result("a", 1), result("b", 1), result("a", 2)])
        self.assertEqual([(row.name, row.target) for row in merged], [("a", 2), ("b", 1)])

    def test_the_floor_comes_from_the_roofline_share(self) -> None:
        best = {"family": "f", "params": {}, "time_us": 8, "spread_us": 0, "cache": "cold", "metrics": {}}
        problem = {"best": best, "roofline_share": 0.25, "baselines": [], "trials": {}, "notes": []}
        winner, vendor = parse_problem(problem)
        self.assertEqual((winner.floor_us, vendor), (2, None))
        with self.assertRaisesRegex(StageError, "none passed"):
            parse_problem(problem | {"best": None, "error": "none passed"})


class Table(unittest.TestCase):
    def test_sums_up_each_config(self) -> None:
        failed = Result("gemm", "c", "key", 1, errors={"tune": "no\nGPU"})
        text = table.render(
            [result("a", 1, vendor=peer("v", 80)), result("b", 1, eager=peer("e", 5)), failed]
        )
        self.assertIn("mean 2.00x over 2 of 3 rows. Worst row: b, 0.50x. Targets met: 1 of 3.", text)
        self.assertIn("80.0 (8.00x)", text)
        self.assertIn("- c, tune failed: no GPU", text)

    def test_shows_serial_time_only_if_there_is_one(self) -> None:
        row = result("a", None)
        self.assertNotIn("Serial", table.render([row]))
        assert row.winner is not None
        row.winner.metrics["serial_time_us"] = 12.3
        self.assertRegex(table.render([row]), r"(?s)Serial.*12\.3")

    def test_shows_what_a_misaligned_call_and_the_fallback_cost(self) -> None:
        rows = [result("a", None, vendor=peer("v", 20)), result("b", None)]
        self.assertNotIn("| Fallback", table.render(rows))
        assert rows[0].winner is not None
        rows[0].winner.fallback_us, rows[0].misaligned_slowdown, rows[1].misaligned_slowdown = 25, 1.5, 3
        text = table.render(rows)
        self.assertRegex(text, r"1\.5x \| +2\.5x")
        self.assertIn("Slowest misaligned call: b, 3.0x. Slowest fallback: a, 2.5x.", text)

    def test_says_which_rows_ran_on_which_gpu(self) -> None:
        rows = [result("a", 1), result("b", 1)]
        self.assertIn("- GPU: A\n", table.render(rows))
        rows[1].setup["GPU"] = "B"
        self.assertIn("- GPU: A (a); B (b)\n", table.render(rows))

    def test_names_the_rows_whose_weights_are_packed(self) -> None:
        rows = [result("a", 1), result("b", 1)]
        self.assertNotIn("packed", table.render(rows))
        assert rows[1].winner is not None
        rows[1].winner.packs_weights = True
        self.assertIn("outside the timer: b.", table.render(rows))


class Chart(unittest.TestCase):
    def test_bars_are_to_scale_and_names_stay_text(self) -> None:
        rows = [result("<a&b>", 1, vendor=peer("v", 40)), result("c", 1, eager=peer("e", 5)), result("d", 1)]
        svg = ElementTree.fromstring(chart.render(rows))
        first, second = (float(bar.attrib["width"]) for bar in svg.findall("{*}rect[@x]"))
        self.assertAlmostEqual(first / second, 8, places=2)
        self.assertLessEqual({"<a&b>", "4.00x", "0.50x"}, {text.text for text in svg.findall("{*}text")})


class Protocol(unittest.TestCase):
    def test_sets_fill_l2_twice_within_limits(self) -> None:
        self.assertEqual([protocol.cold_sets(size, 1000) for size in (1, 300, 5000)], [512, 7, 1])
        self.assertEqual([protocol.affordable_sets(8, time_us) for time_us in (1, 30_000, 1e6)], [8, 3, 1])
        self.assertEqual([protocol.cache_state(n, 10) for n in (10, 11, 20)], ["warm", "partly warm", "cold"])

    def test_laps_are_whole_rotations(self) -> None:
        runs = [protocol.runs_in_lap(*case) for case in [(7, 10), (7, 100), (300, 1), (100, 0.1)]]
        self.assertEqual(runs, [56, 7, 300, 500])

    def test_the_order_rotates_and_warm_up_does_not_count(self) -> None:
        order: list[str] = []

        def lap(name: str) -> Callable[[], float]:
            def take() -> float:
                order.append(name)
                return len(order)

            return take

        samples = protocol.race({name: lap(name) for name in "abc"})
        self.assertEqual("".join(order[:9]), "abcbcacab")
        self.assertEqual((len(samples["a"]), samples["a"][0]), (15, 8))

    def test_quartiles_decide_ties(self) -> None:
        self.assertEqual(protocol.summarize([1, 2, 3, 4], "cold"), Timing(2.5, 1.5, "cold"))
        self.assertTrue(protocol.is_tie([1, 2, 3, 4, 5], [3, 4, 5, 6, 7]))
        self.assertFalse(protocol.is_tie([1, 2, 3, 4, 9], [3, 4.5, 5, 6, 7]))


class Rivals(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def test_both_tuners_get_the_same_narrowed_space(self) -> None:
        for most, count in {1: 1, 7: 4, 8: 8, 1000: 512}.items():
            space = sgemm.narrowed(most)
            self.assertEqual(sgemm.count(space), count)
            self.assertEqual(tomllib.loads(sgemm.config(space))["kernel"][0]["params"], space)

    def test_reads_open_cut_and_closed_caches(self) -> None:
        file = self.folder / "cache.json"
        start = '{\n"cache": {\n"1": {"time": 1},\n"2": {"time": 9, "__error__": "x"},\n"3": {"time": 3'
        for end, times in {"},": [1, 3], "": [1], "}}\n}": [1, 3]}.items():
            file.write_text(start + end)
            self.assertEqual([trial["time"] for trial in kernel_tuner_race.read_cache(file)], times)

    def test_a_sighting_keeps_the_time_of_the_search(self) -> None:
        sightings = triton_race.Sightings(self.folder)
        sightings.poll(0)
        with closing(sqlite3.connect(self.folder / "trials.db")) as store:
            store.executescript("""
                CREATE TABLE trials (id, family, params, time_us, status);
                INSERT INTO trials VALUES (1, 'a', '{}', 30, 'ok'), (2, 'a', '{}', 1, 'wrong');""")
            sightings.poll(1)
            store.executescript(
                "UPDATE trials SET time_us = 5; INSERT INTO trials VALUES (3, 'a', '{}', 20, 'ok');"
            )
            sightings.poll(2)
        reached = [sightings.first_within(time_us) for time_us in (30, 20, 19)]
        self.assertEqual([trial and trial["seen_s"] for trial in reached], [1, 2, None])

    def test_a_process_is_stopped_at_its_limit(self) -> None:
        command = [sys.executable, "-c", "import time; time.sleep(60)"]
        self.assertEqual(launch.run_cold(command, self.folder, 0.05)[1], "stopped after 0.05 s")


if __name__ == "__main__":
    unittest.main()
