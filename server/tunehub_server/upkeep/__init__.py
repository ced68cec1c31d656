"""Takes things out of a store: records, devices and jobs."""
