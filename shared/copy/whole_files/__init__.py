"""Copying, moving and deleting files without reading their rows."""
