"""Where a published book's source is, for the buttons that lead there."""

import os
import re
from dataclasses import dataclass
from typing import Self

from secondorder.studies.parameters import ParameterError

# Colab opens notebooks only from a repository. The Pages workflow pushes them to this branch.
NOTEBOOK_BRANCH = "colab-notebooks"


@dataclass(frozen=True)
class Repository:
    slug: str  # OWNER/NAME
    revision: str = "HEAD"

    @classmethod
    def parse(cls, address: str) -> Self:
        pattern = r"(?:(?:https?://)?(?:www\.)?github\.com/|git@github\.com:)?([\w-]+/[\w.-]+?)(?:\.git)?/?"
        if not (found := re.fullmatch(pattern, address.strip())):
            raise ParameterError(
                f"repository cannot be {address!r}. Give https://github.com/OWNER/NAME."
            )
        return cls(found[1], os.getenv("GITHUB_SHA") or cls.revision)

    @property
    def requirement(self) -> str:
        """What pip installs."""
        return f"secondorder @ git+https://github.com/{self.slug}@{self.revision}"

    @property
    def site(self) -> str:
        """Where GitHub Pages publishes the book."""
        owner, name = self.slug.split("/")
        host = f"{owner.lower()}.github.io"
        return f"https://{host}/" if name.lower() == host else f"https://{host}/{name}/"

    def file(self, path: str) -> str:
        return f"https://github.com/{self.slug}/blob/{self.revision}/{path}"

    def colab(self, chapter: str) -> str:
        place = f"{self.slug}/blob/{NOTEBOOK_BRANCH}/{chapter}.ipynb"
        return f"https://colab.research.google.com/github/{place}"
