"""Writes records in the form that each engine's TVM reads."""
