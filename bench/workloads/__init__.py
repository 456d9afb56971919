"""The workloads that `--workload` chooses from."""
