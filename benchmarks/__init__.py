"""chimein beside its peers. Run `python -m benchmarks` from a checkout."""
