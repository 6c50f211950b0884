"""Chapter 7's parameters."""

from typing import Self

from pydantic import model_validator

from secondorder.compare.features import Problem, load
from secondorder.compare.options import Options
from secondorder.studies import parameters as p


class Parameters(Options, p.Parameters):
    file: p.File | None = None
    target: p.Text | None = None
    seed: p.Seed = 0
    budget: p.Whole | None = p.at_least(2)

    @model_validator(mode="after")
    def _file_has_a_target(self) -> Self:
        if self.file and self.target is None:
            raise ValueError("With a file, also name its target column.")
        return self

    def problem(self) -> Problem:
        """The table, read and split as these parameters say."""
        return load(self.file, self.target, self.seed, self)
