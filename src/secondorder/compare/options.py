"""What a user may decide about a table, in place of what would be detected."""

import re
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from secondorder.studies import parameters as p

_CHARACTERS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "point": "."}
_NAME = r"""\s*(?:"([^"]*)"|'([^']*)'|([^,]+))"""


class Task(StrEnum):
    REGRESSION = "regression"
    CLASSIFICATION = "classification"


def _character(value: object) -> object:
    return _CHARACTERS.get(str(value).lower(), value)


def _delimiter(character: str) -> str:
    if len(character) != 1 or character in '"\r\n':
        raise ValueError("Input should be one character, or tab, space, comma or semicolon")
    return character


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError("Input should be an encoding, such as utf-8 or cp1252") from None
    return name


def _names(value: object) -> object:
    """A list names a column in each entry. In a text, commas outside quotes separate them."""
    if isinstance(value, list | tuple):
        return value
    text = re.sub(r"^\[(.*)\]$", r"\1", str(value).strip())
    return ["".join(parts).strip() for parts in re.findall(_NAME, text)]


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    drop: Annotated[tuple[p.Text, ...], BeforeValidator(_names), Field(max_length=10_000)] = ()
    task: Annotated[Task, p.one_of(*Task)] | None = None
    encoding: Annotated[p.Text, AfterValidator(_encoding)] | None = None
    delimiter: Annotated[str, BeforeValidator(_character), AfterValidator(_delimiter)] | None = None
    decimal: Annotated[Literal[".", ","], BeforeValidator(_character)] | None = None


DETECT = Options()
