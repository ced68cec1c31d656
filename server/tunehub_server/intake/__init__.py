"""Turns what users send into the workloads of a job."""
