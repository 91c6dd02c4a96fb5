"""Races tilesmith's tuning against that of other tuners. docs/benchmarks.md is the manual."""
