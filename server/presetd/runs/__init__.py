"""The I/O of runs: starting, running, resuming and cancelling them."""
