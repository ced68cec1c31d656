"""The engine for TuneHub's own CPU kernels, which `tunehub_apply` has."""
