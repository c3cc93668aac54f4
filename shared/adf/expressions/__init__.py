"""ADF's expression language. docs/adf-expressions.md describes it."""

from shared.adf.expressions.context import Context
from shared.adf.expressions.errors import ExpressionError
from shared.adf.expressions.evaluation import evaluate
from shared.adf.expressions.inspection import References, references
from shared.adf.expressions.values import as_text
from shared.adf.expressions.written_context import context_of

__all__ = [
    "Context",
    "ExpressionError",
    "References",
    "as_text",
    "context_of",
    "evaluate",
    "references",
]
