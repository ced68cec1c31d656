"""Embedded mode: with no server named, the commands on one store share a private one."""
