"""Finds and renders the Jinja templates."""

from functools import cache
from pathlib import Path

import jinja2


def template_folder() -> Path:
    """Inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    return (
        package / "templates" if (package / "templates").is_dir() else package.parent / "templates"
    )


@cache
def environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(template_folder()),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


def render(template: str, /, **context: object) -> str:
    return environment().get_template(template).render(**context)
