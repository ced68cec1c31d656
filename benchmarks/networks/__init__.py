"""Whole networks, beside ONNX Runtime and the other ways to get a log."""
