"""Measuring on another machine: through the agent over SSH, or through TVM's own servers."""
