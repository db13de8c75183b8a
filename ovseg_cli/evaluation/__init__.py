"""Benchmarks' ground-truth files, and scoring results against them."""
