"""Which files a load takes, in what order, and the records of those that it has taken."""
