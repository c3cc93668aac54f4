"""Watermarks, and knowing the rows that an earlier load has delivered."""
