"""Tunes, checks and times the Triton kernels. Arguments: the layer as JSON, and the time of the start.

Each step prints a line of JSON, so that a later failure does not lose it.
"""

import json
import sys
import time
from dataclasses import asdict
from functools import partial

import torch
import triton
from harness import protocol
from harness.torch_layers import make_problem
from harness.torch_race import check
from harness.torch_timer import GraphTimer

from .triton_matmul import MATMULS


def _say(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


def main(layer: str, started: str) -> None:
    imported = time.monotonic()
    problem = make_problem(json.loads(layer), "cuda")
    torch.cuda.synchronize()
    cuda_s = time.monotonic() - imported
    _say(version=triton.__version__, import_s=imported - float(started), cuda_s=cuda_s)

    expected = problem.forward(*problem.inputs)
    set_bytes = sum(tensor.nbytes for tensor in [*problem.inputs, expected])
    l2_bytes = torch.cuda.get_device_properties(0).L2_cache_size
    sets = [
        [tensor.clone() for tensor in problem.inputs] for _ in range(protocol.cold_sets(set_bytes, l2_bytes))
    ]
    eager = GraphTimer([partial(problem.forward, *buffers) for buffers in sets])

    for name, (matmul, tuner) in MATMULS.items():
        start = time.monotonic()
        output = matmul(*problem.inputs)
        torch.cuda.synchronize()
        tuning_s = time.monotonic() - start
        check(output, expected, name)

        timer = GraphTimer([partial(matmul, *buffers) for buffers in sets])
        samples = protocol.race({name: timer.lap, "eager": eager.lap})
        check(timer.outputs[timer.sets - 1], expected, f"{name}, in a graph,")
        timing = protocol.summarize(samples[name], protocol.cache_state(timer.sets * set_bytes, l2_bytes))
        _say(
            name=name,
            configs=len(tuner.configs),
            tuning_s=tuning_s,
            winner=str(tuner.best_config),
            **asdict(timing),
            eager_us=protocol.summarize(samples["eager"], "").time_us,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
