"""The parameters of Chapter 7 and of the command."""

import re
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from secondorder.studies import parameters as p

if TYPE_CHECKING:
    from secondorder.compare.features import Prepared

_CHARACTERS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "point": "."}
_NAME = r"""\s*(?:"([^"]*)"|'([^']*)'|([^,]+))"""


def _names(value: object) -> object:
    """A list, or the entries of a text, which commas outside quotes separate."""
    if isinstance(value, list | tuple):
        return value
    text = re.sub(r"^\[(.*)\]$", r"\1", str(value).strip())
    return ["".join(parts).strip() for parts in re.findall(_NAME, text)]


Names = Annotated[tuple[p.Text, ...], BeforeValidator(_names), Field(max_length=10_000)]
_by_name = BeforeValidator(lambda value: _CHARACTERS.get(str(value).lower(), value))


class Parameters(p.Parameters):
    file: p.File | None = None
    target: p.Text = "progression"  # that of the bundled diabetes data
    drop: Names = ()
    keep: Names = ()
    missing: Names = ()
    task: Annotated[str, p.one_of("regression", "classification")] | None = None
    seed: p.Seed = 0
    budget: p.Whole | None = p.at_least(2)
    encoding: p.Text | None = None
    delimiter: Annotated[str, Field(max_length=1), _by_name] | None = None
    decimal: Annotated[Literal[".", ","], _by_name] | None = None

    @model_validator(mode="after")
    def _file_has_a_target(self) -> Self:
        if self.file and "target" not in self.model_fields_set:
            raise ValueError("With a file, also name its target column.")
        return self

    @property
    def quick(self) -> bool:
        """The quick scale shortens the demonstration only, never the runs on a reader's file."""
        return super().quick and not self.file

    @property
    def gradients(self) -> int:
        return self.budget or (10 if self.quick else 300)

    def problem(self) -> "Prepared":
        """The table, read and split as these parameters say."""
        from secondorder.compare.features import load

        return load(self)
