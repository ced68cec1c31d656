"""Times TuneHub's own kernels in whole networks."""
