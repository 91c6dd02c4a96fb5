import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from . import _native
from ._arrays import with_files
from ._progress import Watcher, listening
from ._run import PathLike, Run

Config = PathLike | Mapping[str, Any]
DType = Literal["f32", "tf32", "f16", "bf16"]
Layout = Literal["nchw", "nhwc"]


@dataclass(frozen=True)
class CheckResult:
    errors: dict[str, list[str]]
    """For each problem that has any, what does not compile."""
    summary: dict[str, Any]
    """What `tilesmith check --json` prints."""

    @property
    def passed(self) -> bool:
        return not self.errors


def _source(config: Config, array_folder: Path) -> dict[str, Any]:
    if isinstance(config, Mapping):
        return {"config": "config", "root": with_files(config, array_folder)}
    if not isinstance(config, str | os.PathLike):
        raise TypeError(f"a config is a path or a dict, not a {type(config).__name__}")
    return {"config": config}


def _listed(value: Any) -> list[Any] | None:
    if value is None:
        return None
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def tune(
    config: Config,
    out: PathLike,
    *,
    batch: int | Sequence[int] | None = None,
    dims: Mapping[str, int] | None = None,
    length: int | Sequence[int] | None = None,
    max_length: int | None = None,
    cache: int | None = None,
    dtype: DType | None = None,
    layout: Layout | None = None,
    budget: float | str | None = None,
    max_trials: int | None = None,
    strategy: str | None = None,
    seed: int | None = None,
    baselines: bool = True,
    counters: bool = True,
    fresh: bool = False,
    only: str | Sequence[str] | None = None,
    device: int | Sequence[int] | None = None,
    warm_start: PathLike | Sequence[PathLike] | None = None,
    replay: PathLike | None = None,
    jobs: int | None = None,
    plugin_dirs: PathLike | Sequence[PathLike] | None = None,
    cache_dir: PathLike | None = None,
    winners_dir: PathLike | None = None,
    progress: Watcher = None,
) -> Run:
    """Tunes a config or an ONNX model, and fills the folder `out`, where the same call resumes.

    The options are the flags of `tilesmith tune`. Ctrl-C keeps every finished trial. A problem without a
    winner is a result, not an exception.
    """
    request = _source(config, Path(out) / "arrays") | {
        "out": out,
        "batch": _listed(batch),
        "dims": dims,
        "length": _listed(length),
        "max_length": max_length,
        "cache": cache,
        "dtype": dtype,
        "layout": layout,
        "budget": budget if budget is None or isinstance(budget, str) else f"{budget:f}",
        "max_trials": max_trials,
        "strategy": strategy,
        "seed": seed,
        "no_baselines": not baselines,
        "no_counters": not counters,
        "fresh": fresh,
        "only": _listed(only),
        "devices": _listed(device),
        "warm_start": _listed(warm_start),
        "replay": replay,
        "jobs": jobs,
        "plugin_dirs": _listed(plugin_dirs),
        "cache_dir": cache_dir,
        "winners_dir": winners_dir,
    }
    with listening(progress) as listener:
        return Run(out, cache_dir, _native.job("tune", request, listener))


def check(
    config: Config,
    *,
    compile: int = 0,
    arch: str = "sm_90a",
    batch: int | Sequence[int] | None = None,
    dims: Mapping[str, int] | None = None,
    length: int | Sequence[int] | None = None,
    max_length: int | None = None,
    cache: int | None = None,
    dtype: DType | None = None,
    layout: Layout | None = None,
    only: str | Sequence[str] | None = None,
    jobs: int | None = None,
    plugin_dirs: PathLike | Sequence[PathLike] | None = None,
    cache_dir: PathLike | None = None,
) -> CheckResult:
    """Validates a config or an ONNX model without a GPU, and compiles so many candidates of each family."""
    if compile < 0:
        raise _native.InputError(f"compile: expected a number of candidates, not {compile}")
    with tempfile.TemporaryDirectory() as folder:
        request = _source(config, Path(folder)) | {
            "compile": compile,
            "arch": arch,
            "batch": _listed(batch),
            "dims": dims,
            "length": _listed(length),
            "max_length": max_length,
            "cache": cache,
            "dtype": dtype,
            "layout": layout,
            "only": _listed(only),
            "jobs": jobs,
            "plugin_dirs": _listed(plugin_dirs),
            "cache_dir": cache_dir,
        }
        return CheckResult(**_native.job("check", request))


def load(run: PathLike, *, cache_dir: PathLike | None = None) -> Run:
    """Reads the winners in a folder that `tune` has filled. It needs no GPU."""
    loaded = Run(run, cache_dir, None)
    _ = loaded.names  # So that a bad folder fails here.
    return loaded
