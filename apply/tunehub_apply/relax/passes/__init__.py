"""Each pass takes a module and the Build, and returns a new module."""
