"""Benchmarks of Lakemoor beside other engines; see README.md."""
