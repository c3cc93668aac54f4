"""Cells of a CSV file that stand for something other than their text."""

import re

NULL_WORDS = ("NULL", r"\N")
"""As SQL Server's tools, MySQL and PostgreSQL export a null. In a column of text they are text."""

TEXT_FORMULA = r'^="([^"]*)"$'
"""A file that is meant for Excel says ="001", so that 001 stays text."""


def without_text_formula(cell: str | None) -> str | None:
    return cell and re.sub(TEXT_FORMULA, r"\1", cell)
