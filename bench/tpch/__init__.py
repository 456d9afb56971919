"""A workload derived from TPC-H: its tables and its queries."""
