"""Which row wins a key, whatever the order in which files and loads come."""
