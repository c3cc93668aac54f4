"""The converter's options, shared by the command line and the pipelines."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from shared.data.paths import keys_of, parse_path
from shared.data.text import Encoding
from shared.parameters import TypeNames


class ConvertOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    records: str | None = Field(
        None, description="Path of the records; * matches any key. Default: judged by shape"
    )
    explode: str | None = Field(None, description="Path of an array: a row for each element")
    arrays: Literal["json", "tables"] = Field(
        "json", description="Arrays in a record: JSON text in the cell, or child tables"
    )
    formulas: Literal["guard", "keep"] = Field(
        "guard", description="Put ' before text that a spreadsheet would run, or keep it"
    )
    format: Literal["csv", "parquet"] = Field("csv", description="What to write")
    encoding: Encoding | None = Field(
        None, description="Such as cp1252. Default: by the byte-order mark, else UTF-8"
    )
    types: TypeNames = Field(
        {}, description="Parquet types by column, such as price=decimal(18,2),id=text"
    )

    def recorded(self) -> dict[str, Any]:
        """What an output depends on. Leaving out what is unset keeps older records valid."""
        unused = {"encoding": not self.encoding, "types": self.format == "csv"}
        return self.model_dump(exclude={name for name, is_unused in unused.items() if is_unused})

    @field_validator("types")
    @classmethod
    def _are_types(cls, types: dict[str, str]) -> dict[str, str]:
        for name in types.values():
            from shared.data.arrow_types import parse_type

            parse_type(name)
        return types

    @model_validator(mode="after")
    def _types_are_for_parquet(self) -> Self:
        if self.types and self.format != "parquet":
            raise ValueError("types needs format=parquet, as CSV has no types")
        return self

    @field_validator("records")
    @classmethod
    def _is_path(cls, text: str | None) -> str | None:
        if text:
            parse_path(text)
        return text or None

    @field_validator("explode")
    @classmethod
    def _names_one_array(cls, text: str | None) -> str | None:
        if text:
            keys_of(text)
        return text or None
