"""Withdraws records, removes devices and jobs, and moves records between stores."""
