"""The parts of benchmarks/run.py. Only `torch_*` modules import PyTorch, and only workers import those."""
