"""What users read of jobs, workers and records. Nothing here changes the store."""
