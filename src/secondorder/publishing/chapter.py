"""What every notebook uses: checked parameters, its runs, and prose that is tied to verdicts."""

from collections.abc import Mapping
from pathlib import Path

from IPython.display import display

from secondorder.publishing.page import Page, say
from secondorder.publishing.tally import tally
from secondorder.report import tables
from secondorder.report.tables import unchecked
from secondorder.report.verdict import NOT_RUN, VERDICTS
from secondorder.studies.parameters import Parameters, Scale, declared
from secondorder.studies.study import Study, duration, grid_module

__all__ = ["Chapter", "OutdatedConclusion", "Page", "declared", "say", "unchecked"]

_OTHER_RUNS = "The wording describes the book's runs; the numbers come from this run."


class OutdatedConclusion(RuntimeError):
    """The book's runs no longer bear out a sentence in a chapter."""


def are_the_books(given: Parameters) -> bool:
    """Whether these parameters show the shipped records, which a chapter's prose is about."""
    changed = given.model_fields_set & set(given.overrides)
    return given.scale is Scale.BOOK and not given.fresh and not changed


def _settings(values: Mapping[str, object]) -> list[str]:
    """Parameters as a caption names them. A folder is named without the path that leads to it."""

    def text(value: object) -> str:
        if isinstance(value, tuple):
            return f"[{', '.join(map(text, value))}]"
        return value.name if isinstance(value, Path) else str(value)

    return [f"{name} = {text(value)}" for name, value in values.items()]


class Chapter(Page):
    """A page that rests on a study. Creating it trains whatever the parameters allow and need."""

    def __init__(self, study: str, namespace: Mapping[str, object]) -> None:
        self.study = Study(study, declared(namespace, grid_module(study).Parameters.names()))
        self.parameters = self.study.parameters
        self.study.refuse_surprises()
        self.runs = self.study.run()
        super().__init__(self.parameters.output_dir)
        varied = self.parameters.variation
        self.full = not (self.parameters.quick or self.parameters.reducing or varied)
        self.shows_the_books_runs = are_the_books(self.parameters)
        self.claims = self.study.judge(self.runs)
        self._save_claims(self.claims)
        outdated = self.claims.query("evidence == ''")
        if self.shows_the_books_runs and len(outdated):
            found = dict(zip(outdated["id"], outdated["verdict"], strict=True))
            raise OutdatedConclusion(f"Rewrite the verdict and evidence in claims.py: {found}.")

    @property
    def reduction(self) -> str:
        """For captions: how the runs are reduced, and what a variation changes."""
        given = self.parameters
        scale = ["the quick scale"] if given.quick else []
        changes = {
            "Reduced run": scale + _settings(given.reducing),
            "Variation": _settings(given.variation),
        }
        return "".join(f" {kind}: {', '.join(found)}." for kind, found in changes.items() if found)

    def verdict(self, claim_id: str) -> str:
        verdicts = self.claims.set_index("id")["verdict"]
        if claim_id not in verdicts:
            raise KeyError(f"No claim {claim_id!r}. This chapter has {', '.join(verdicts.index)}.")
        return verdicts[claim_id]

    def _check(self, text: str, verdicts: Mapping[str, str] | None, provided: bool) -> str:
        """Check a conclusion. Raise on the book's runs; on others, return a warning or nothing."""
        expected = dict(verdicts or {})
        if unknown := set(expected.values()) - set(VERDICTS):
            raise ValueError(f"{unknown.pop()!r} is not one of {', '.join(VERDICTS)}.")
        changed = {
            claim_id: found
            for claim_id, verdict in expected.items()
            if (found := self.verdict(claim_id)) != verdict
            and (self.shows_the_books_runs or found != NOT_RUN)
        }
        reasons = [f'The verdict on {name} is "{found}".' for name, found in changed.items()]
        if not provided and not self.parameters.quick:
            reasons.append("A condition on the numbers is not met.")
        if not reasons:
            return ""
        if self.shows_the_books_runs:
            start = " ".join(text.split()[:12])
            raise OutdatedConclusion(f'Rewrite "{start} ...". {" ".join(reasons)}')
        return f"\n\n**These runs do not bear this out.** {' '.join(reasons)}"

    def conclude(
        self, text: str, verdicts: Mapping[str, str] | None = None, *, provided: bool = True
    ) -> None:
        """Show a conclusion in Markdown, and tie it to what it rests on.

        Args:
            text: The conclusion. Its numbers should be computed.
            verdicts: The verdicts that it takes for granted, such as ``{"4.a": "holds"}``.
            provided: Any further condition on the numbers that its wording needs.

        Raises:
            OutdatedConclusion: On the book's runs, if a verdict differs or ``provided`` is false.
        """
        note = f"\n\n*{_OTHER_RUNS}*"
        warning = self._check(text, verdicts, provided)
        say(text.strip() + ("" if self.shows_the_books_runs else warning or note))

    def answer(
        self, text: str, verdicts: Mapping[str, str] | None = None, *, provided: bool = True
    ) -> None:
        """The chapter's opening conclusion, followed by the count of its verdicts."""
        if self.parameters.quick:
            status = (
                "**This is the quick scale:** tiny runs that show the method and decide no claim."
            )
        elif self.parameters.variation:
            status = f"**These runs give no verdict on the dissertation.**{self.reduction}"
        else:
            first = self.claims.sort_values("source", kind="stable")["id"].iloc[0]
            link = f"[See the verdicts](#{tables.claim_anchor(first)})."
            status = f"{tally(self.claims)}{self.reduction} {link}"
        if not self.shows_the_books_runs:
            status += f" {_OTHER_RUNS}"
        say(f"{text.strip()}{self._check(text, verdicts, provided)}\n\n{status}")

    def not_run(self, what: str, **parameters: object) -> None:
        """Say that this build has no runs for something, and how to make them."""
        other = Study(self.study.name, parameters)
        runs = other.missing() or list(other.specs.values())
        cost = duration(other.estimate(runs))
        say(
            f"""**Not run here:** {what}. The {len(runs):,} runs would take about {cost} on
            one CPU core. Make them with this command, then give `build` the same options.

            ```console
            {other.command()} --data DIR
            ```"""
        )

    def verdicts(self) -> None:
        display({"text/html": tables.html_verdicts(self.claims)}, raw=True)

    def cost(self) -> None:
        """What the shown runs took, and how many did not end normally."""
        records = [self.runs.records[key] for key in self.study.specs]
        if not records:
            return
        diverged = sum(record["measurements"].get("stop") == "DIVERGED" for record in records)
        text = f"This page rests on {len(records):,} runs, of which {diverged} diverged."
        if not self.parameters.quick:
            seconds = sum(record["provenance"]["cpu_seconds"] for record in records)
            text += f" Together they took {duration(seconds)} of CPU time."
        say(text)
