"""The parts of the benchmarks. Only `torch_*` modules import PyTorch, and only workers import those."""
