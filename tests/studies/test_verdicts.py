"""The shipped records give the committed verdicts, so any change of verdict shows in a diff.

After a deliberate change, write the files anew by running this file with the studies' names.
"""

import re
import sys
from pathlib import Path

import pytest

from secondorder.studies import STUDIES
from secondorder.studies.study import Study

FOLDER = Path(__file__).parent / "verdicts"


def verdicts(name):
    study = Study(name, {"scale": "book"})
    assert not study.missing(), "The book's runs must all be shipped."
    columns = ["id", "verdict", "scale", "on_printed_values"]
    return study.judge(study.run())[columns].to_csv(index=False, lineterminator="\n")


@pytest.mark.parametrize("name", STUDIES)
def test_the_shipped_records_give_the_committed_verdicts(name):
    assert verdicts(name) == (FOLDER / f"{name}.csv").read_text()


def test_the_errata_list_the_rules_that_were_set_after_their_runs(root):
    listed = (root / "book" / "errata.md").read_text().split("## Rules that we set after")[1]
    claims = [claim for name in STUDIES for claim in Study(name, {}).claims]
    late = [claim.id for claim in claims if claim.rule_set_after_runs]
    assert re.findall(r"\[(\w\.\w)\]\(#claim", listed) == late


if __name__ == "__main__":
    for name in sys.argv[1:] or STUDIES:
        (FOLDER / f"{name}.csv").write_text(verdicts(name))
