"""Takes rows through tuning, export and the PyTorch race, and keeps results.json and the reports current."""

import hashlib
import json
import os
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from . import chart, results, table
from .results import RaceOutcome, Result
from .rows import Row
from .tuner import ExportedLayer, StageError, Tuner
from .worker import Worker


def say(text: str) -> None:
    sys.stderr.write(text + "\n")


def _worker(out: Path, inductor_cache: Path, **environment: str) -> Worker:
    caches = {"TRITON_CACHE_DIR": str(out / "cache/triton"), "TORCHINDUCTOR_CACHE_DIR": str(inductor_cache)}
    return Worker(out / "pytorch.log", caches | environment)


def warm_up(rows: Sequence[Row], out: Path, jobs: int) -> bool:
    """Fills Triton's cache from several processes. Their timings disturb each other, so no choice is kept."""
    jobs = min(jobs, len(rows))
    waiting = deque(rows)
    threads = max(2, len(os.sched_getaffinity(0)) // jobs)

    def serve(_: int) -> bool:
        passed = True
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            worker = _worker(out, Path(scratch), TORCHINDUCTOR_COMPILE_THREADS=str(threads))
            with closing(worker), suppress(IndexError):  # It ends when no row is left.
                while row := waiting.popleft():
                    start = time.monotonic()
                    try:
                        worker.call("warm_up", row)
                        say(f"{row.name}: warm-up {time.monotonic() - start:.1f} s")
                    except StageError as error:
                        say(f"{row.name}: warm-up failed: {error}")
                        passed = False
        return passed

    with ThreadPoolExecutor(jobs) as pool:
        try:
            return all(list(pool.map(serve, range(jobs))))
        finally:
            waiting.clear()  # So that an interrupt waits only for the rows under way.


class Benchmark:
    def __init__(self, tuner: Tuner, out: Path, peers: Sequence[str]) -> None:
        self._tuner = tuner
        self._out = out
        self._peers = peers
        self._setup = tuner.setup()
        file = out / "results.json"
        self._results = {(old.config, old.name): old for old in (results.load(file) if file.exists() else [])}
        self.seconds: dict[str, float] = {}

    @property
    def results(self) -> list[Result]:
        """Those of earlier runs in the same folder too."""
        return list(self._results.values())

    def run(self, rows: Sequence[Row]) -> bool:
        """Whether every row has every peer that was asked for."""
        for config in dict.fromkeys(row.config for row in rows):
            chosen = [row for row in rows if row.config == config]
            for row in chosen:
                self._tune(row)
            if unraced := [row for row in chosen if self._result(row).winner and self._missing(row)]:
                self._race_config(unraced)
        return all(set(self._peers) <= set(self._result(row).peers) for row in rows)

    def _result(self, row: Row) -> Result:
        return self._results[row.config.stem, row.name]

    def _missing(self, row: Row) -> list[str]:
        return [peer for peer in self._peers if peer != "vendor" and peer not in self._result(row).peers]

    def _tune(self, row: Row) -> None:
        inputs = json.dumps([row.layer, row.search, self._setup], sort_keys=True, default=str)
        key = hashlib.sha256(inputs.encode()).hexdigest()[:16]
        result = self._results.get((row.config.stem, row.name))
        if result and result.key == key and result.winner and "vendor" not in result.errors:
            result.target = row.target
            say(f"{row.name}: already tuned")
        else:
            result = Result(row.config.stem, row.name, key, row.target, dict(self._setup))
            with self._timed(row.name, "tune", result.seconds):
                try:
                    result.winner, vendor = self._tuner.tune(row)
                    if vendor:
                        result.peers["vendor"] = vendor
                    elif "vendor" in self._peers:
                        self._fail(result, "vendor", " ".join(["no baseline ran.", *result.winner.notes]))
                except StageError as error:
                    self._fail(result, "tune", str(error))
            self._results[row.config.stem, row.name] = result
        self._save()

    def _race_config(self, rows: Sequence[Row]) -> None:
        # The worker ends with the config, so that it holds no memory of the GPU while the next one is tuned.
        worker = _worker(self._out, self._out / "cache/inductor")
        try:
            worker.start()
            with self._timed(rows[0].config.stem, "export", {}):
                exported = self._tuner.export(rows)
            for row in rows:
                self._race(worker, row, exported[row.name])
        except StageError as error:
            for row in rows:
                for peer in self._missing(row):
                    self._fail(self._result(row), peer, f"no export: {error}")
            self._save()
        finally:
            worker.close()

    def _race(self, worker: Worker, row: Row, exported: ExportedLayer) -> None:
        result, peers = self._result(row), self._missing(row)
        with self._timed(row.name, "PyTorch", result.seconds):
            outcome, errors = RaceOutcome(), {}
            # If the whole race fails, torch.compile is the likeliest cause, so eager gets one without it.
            while peers:
                try:
                    outcome = worker.call("race", row, exported, peers)
                    break
                except StageError as error:
                    errors[peers.pop()] = str(error)
        if outcome.seconds:
            say("  of which " + format_seconds(outcome.seconds))
        result.setup |= outcome.setup
        result.seconds |= {f"PyTorch {stage}": seconds for stage, seconds in outcome.seconds.items()}
        result.peers |= outcome.peers
        result.misaligned_slowdown = outcome.misaligned_slowdown or result.misaligned_slowdown
        result.errors = {stage: text for stage, text in result.errors.items() if stage not in outcome.peers}
        for peer, text in (errors | outcome.errors).items():
            self._fail(result, peer, text)
        if outcome.errors:
            worker.close()  # It may be left in the middle of a capture.
        self._save()

    @staticmethod
    def _fail(result: Result, stage: str, text: str) -> None:
        result.errors[stage] = text
        say(f"{result.name}: {stage} failed: {text[:500]}")

    @contextmanager
    def _timed(self, subject: str, stage: str, record: dict[str, float]) -> Iterator[None]:
        start = time.monotonic()
        try:
            yield
        finally:
            record[stage] = time.monotonic() - start
            self.seconds[stage] = self.seconds.get(stage, 0) + record[stage]
            say(f"{subject}: {stage} {record[stage]:.1f} s")

    def _save(self) -> None:
        results.save(self._out / "results.json", self.results)
        write_reports(self._out, self.results)


def write_reports(out: Path, rows: Sequence[Result]) -> None:
    (out / "table.md").write_text(table.render(rows), encoding="utf-8")
    (out / "chart.svg").write_text(chart.render(rows), encoding="utf-8")


def format_seconds(seconds: dict[str, float]) -> str:
    return ", ".join(f"{stage} {spent:.1f} s" for stage, spent in seconds.items())
