"""Holds the service to the limits that it states."""
