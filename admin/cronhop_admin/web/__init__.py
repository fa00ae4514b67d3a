"""The HTTP interface. Views translate requests into service calls, and do nothing else."""
