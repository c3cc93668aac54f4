"""A Copy activity's `translator`, in each of its forms, as one list of mappings."""

import json
import re
from typing import Annotated, Any, Self

from pydantic import ConfigDict, model_validator

from shared.adf.options import AdfOptions, Text, choice
from shared.data.date_formats import CULTURES
from shared.data.paths import KeyPath, check_key_count
from shared.errors import UsageError

_KEY = re.compile(r"""\.?\[\s*(?:'((?:[^'\\]|\\.)*)'|"([^"]*)"|(-?\d+))\s*\]|\.?([^.\[\]]+)""")
_TYPES = {
    **dict.fromkeys(("string", "guid"), "text"),
    **dict.fromkeys(("byte", "sbyte", "int16"), "int16"),
    **dict.fromkeys(("int32", "int", "integer", "uint16"), "int32"),
    **dict.fromkeys(("int64", "long", "uint32"), "integer"),
    "single": "real",
    "double": "float",
    "boolean": "boolean",
    "byte[]": "binary",
    "datetime": "timestamp(7)",
    "datetimeoffset": "timestamptz(7)",
    "date": "date",
    **dict.fromkeys(("timespan", "time"), "time(7)"),
}


def json_path(text: str) -> KeyPath:
    """The keys of `$.a[0]`, `$['a'][0]` or `a[0]`."""
    rest, keys = re.sub(r"^\$(?=[.\[]|$)\.?$|^\$(?=[.\[])", "", text.strip()), []
    while rest:
        if not (found := _KEY.match(rest)) or found[4] == "*":
            raise UsageError(f"The JSON path {text} is not supported. It must name one value.")
        keys.append(re.sub(r"\\(.)", r"\1", next(k for k in found.groups() if k is not None)))
        check_key_count(len(keys))
        rest = rest[found.end() :]
    return tuple(keys)


class ColumnRef(AdfOptions):
    """One side of a mapping, or a column of a dataset's `structure`."""

    name: Text = ""
    path: Text = ""
    ordinal: int = 0
    type: Text = ""
    precision: int = 0
    scale: int = 0
    format: Text = ""
    culture: Annotated[Text, choice("", "en-US")] = ""

    @property
    def keys(self) -> KeyPath:
        return json_path(self.path) if self.path else (self.name,) * bool(self.name)

    @property
    def type_name(self) -> str | None:
        """As the engine's `types` names it."""
        if self.type.lower() == "decimal":
            return f"decimal({self.precision},{self.scale})" if self.precision else "decimal(38,18)"
        return _TYPES.get(self.type.lower())


class ColumnMapping(AdfOptions):
    source: ColumnRef
    sink: ColumnRef = ColumnRef()

    @property
    def name(self) -> str:
        """The column that it fills."""
        position = f"Prop_{(self.sink.ordinal or self.source.ordinal) - 1}"
        return ".".join(self.sink.keys or self.source.keys) or position


class ConversionSettings(AdfOptions):
    """`typeConversionSettings`."""

    model_config = ConfigDict(extra="forbid")

    allow_data_truncation: bool = True
    treat_boolean_as_number: bool = False
    date_time_format: Text = ""
    date_time_offset_format: Text = ""
    date_format: Text = ""
    culture: Annotated[Text, choice(*CULTURES)] = ""


class Translator(AdfOptions):
    model_config = ConfigDict(extra="forbid")

    type: Text = "TabularTranslator"
    mappings: list[ColumnMapping] = []
    column_mappings: dict[str, Text] | str = {}
    schema_mapping: dict[str, Text] = {}
    collection_reference: Text = ""
    map_complex_values_to_string: bool = False
    """An object or an array in a column is always its JSON text."""
    type_conversion: bool = False
    type_conversion_settings: ConversionSettings = ConversionSettings()

    @model_validator(mode="wrap")
    @classmethod
    def _from_text(cls, given: Any, handler: Any) -> Any:
        """A parameter may hold it as text, or hold only its mappings."""
        given = json.loads(given or "{}") if isinstance(given, str) else given
        return handler({"mappings": given} if isinstance(given, list) else given)

    @model_validator(mode="after")
    def _as_mappings(self) -> Self:
        pairs = self.column_mappings
        if isinstance(pairs, str):
            parts = (each.partition(":") for each in pairs.split(",") if each.strip())
            pairs = {old.strip(): new.strip() for old, _, new in parts}

        def side(text: str) -> ColumnRef:
            return ColumnRef(path=text) if re.match(r"\$[.\[]|\[", text) else ColumnRef(name=text)

        older = (pairs | self.schema_mapping).items()
        self.mappings = self.mappings or [
            ColumnMapping(source=side(a), sink=side(b)) for a, b in older
        ]
        if all(each.sink.ordinal for each in self.mappings):
            self.mappings.sort(key=lambda each: each.sink.ordinal)
        names = [each.name for each in self.mappings]
        if len(set(names)) < len(names):
            raise ValueError(f"two mappings fill the column {max(names, key=names.count)}")
        return self
