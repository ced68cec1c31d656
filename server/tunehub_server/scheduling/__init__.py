"""Decides what each worker does next, and applies what comes back."""
