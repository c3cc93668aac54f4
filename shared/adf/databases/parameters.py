"""The typed parameters of a script or a procedure."""

from base64 import b64decode
from decimal import Decimal
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator

from shared.adf.expressions import as_text
from shared.adf.expressions.timestamps import read_timestamp
from shared.adf.options import AdfOptions, Text, choice
from shared.adf.properties import member
from shared.errors import PermanentError
from shared.sql.names import argument_name

_DECLARED = {
    "String": "nvarchar(max)",
    "Guid": "uniqueidentifier",
    "Byte[]": "varbinary(max)",
    "Int16": "smallint",
    "Int": "int",
    "Int32": "int",
    "Int64": "bigint",
    "Byte": "tinyint",
    "Boolean": "bit",
    "Decimal": "decimal(38,10)",
    "Double": "float",
    "Single": "real",
    "Date": "datetime2",
    "DateTime": "datetime2",
    "DateTimeOffset": "datetimeoffset",
    "Timespan": "time",
}


class Bound(NamedTuple):
    name: str
    declared: str
    """Its type in T-SQL."""
    value: str | bytes | None
    """As text that the type reads."""
    is_output: bool = False


class SqlParameter(AdfOptions):
    name: Text = ""
    value: Any = None
    type: Annotated[Text, choice(*_DECLARED)] = "String"
    direction: Annotated[Text, choice("Input", "Output", "InputOutput")] = "Input"
    size: int = 0

    def bound(self) -> Bound:
        declared, is_output = _DECLARED[self.type], self.direction != "Input"
        is_blank = self.value is None or (self.value == "" and self.type != "String")
        try:
            value = None if is_blank or self.direction == "Output" else self._converted()
        except (ValueError, ArithmeticError, PermanentError):
            raise PermanentError(f"The parameter {self.name} is not a {self.type}.") from None
        if self.type == "Decimal" and isinstance(value, str):
            declared = f"decimal(38,{max(len(value.partition('.')[2]), 10 * is_output)})"
        if self.type == "String" and is_output and 0 < self.size <= 4000:
            declared = f"nvarchar({self.size})"
        return Bound(self.name and argument_name(self.name), declared, value, is_output)

    def _converted(self) -> str | bytes:
        text = as_text(self.value)
        if self.type == "Byte[]":
            return b64decode(text, validate=True)
        if self.type == "Boolean":
            return str(["false", "true", "0", "1"].index(text.strip().lower()) % 2)
        if self.type == "Decimal":
            return f"{Decimal(text):f}"
        if self.type.startswith(("Int", "Byte")):
            return str(int(text.removesuffix(".0")))
        if self.type.startswith("Date"):
            timestamp = read_timestamp(text)
            fraction = f".{timestamp.fraction:07d}".rstrip("0").rstrip(".")
            return timestamp.clock.isoformat() + fraction + "Z" * (self.type == "DateTimeOffset")
        return text


def _by_name(given: Any) -> Any:
    """A script lists its parameters, and a procedure has them by name."""
    if not isinstance(given, dict):
        return given or []
    return [
        {"name": name, "value": member(each, "value"), "type": member(each, "type")}
        if isinstance(each, dict)
        else {"name": name, "value": each}
        for name, each in given.items()
    ]


SqlParameters = Annotated[list[SqlParameter], BeforeValidator(_by_name)]
