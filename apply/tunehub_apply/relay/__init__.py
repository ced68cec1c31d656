"""Relay and AutoTVM. Only the modules of fixes import TVM as soon as they are imported."""
