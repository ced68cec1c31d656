"""Models as they are exported today, from the file to a plain build."""
