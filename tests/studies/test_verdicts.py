"""The shipped records give the verdicts that the claims' sentences were written for."""

import pytest

from secondorder.studies import STUDIES
from secondorder.studies.study import Study


@pytest.mark.parametrize("name", STUDIES)
def test_the_shipped_records_give_the_written_verdicts(name):
    study = Study(name, {"scale": "book"})
    assert not study.missing(), "The book's runs must all be shipped."
    found = study.judge(study.run()).set_index("id")
    assert found["verdict"].to_dict() == {claim.id: claim.verdict for claim in study.claims}
    assert (found["evidence"] != "").all(), "A sentence quotes a comparison that does not exist."
