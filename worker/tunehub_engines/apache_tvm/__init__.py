"""What the engines `metaschedule` and `relax` share. Both run in the current `apache-tvm`."""
