"""deltarule beside its peers. Run `python -m benchmarks` with nothing else running."""
