"""The SQLite store, with all SQL. Its functions take a connection in a transaction."""
