"""Fill the Jinja templates that the packages keep in their folders ``templates``."""

from pathlib import Path

import jinja2

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(sorted(Path(__file__).parent.glob("*/templates"))),
    autoescape=jinja2.select_autoescape(disabled_extensions=["tex", "txt"], default=True),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)


def fill(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(values)
