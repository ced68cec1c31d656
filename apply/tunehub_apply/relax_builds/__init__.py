"""Joins a script's Relax builds, for `tunehub run` and `apply`.

`hook`, `joining`, `host` and `targets` load beside any TVM. The other modules, like the kernels
and the passes that they call, are written for one release and are imported only beside that.
"""
