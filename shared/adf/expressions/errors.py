"""The one error of expressions."""

from shared.errors import PermanentError
from shared.redaction import redact
from shared.wording import one_line

_LONGEST_QUOTE = 300


class ExpressionError(PermanentError):
    """`reason` names types and never values, as any value may be a secret.

    A function, or a context, gives only the reason. The evaluator adds where it happened.
    """

    def __init__(self, reason: str, expression: str = "", part: str = "") -> None:
        self.reason = redact(reason)
        self.expression = redact(expression)
        part = redact(part)
        # A part that starts in the middle of a secret would hide it from `redact`.
        self.part = part if part and part in self.expression else self.expression
        whole = self.part.strip() == self.expression.removeprefix("@").strip()
        at = (
            ""
            if whole or self.part == self.expression
            else f" at `{one_line(self.part, _LONGEST_QUOTE)}`"
        )
        where = (
            f"The expression `{one_line(self.expression, _LONGEST_QUOTE)}` fails{at}. "
            if expression
            else ""
        )
        super().__init__(where + self.reason)
