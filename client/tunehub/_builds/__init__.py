"""A user's build, from outside: running it with the hook, and fetching its logs."""
