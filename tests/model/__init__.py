"""Seeded histories of a changing source and a busy operator, held to a plain model."""
