"""Self-contained HTML pages, from the templates beside this module."""

import base64
import hashlib
import html
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

import rulewood
from rulewood.assess.blocks import Heading, Listing, Table


@cache
def _environment() -> Environment:
    loader = PackageLoader("rulewood.assess")
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    script, style = (
        (files("rulewood.assess") / "templates" / name).read_text("utf-8") for name in ("page.js", "page.css")
    )
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    environment.globals.update(script=Markup(script), digest=digest, style=Markup(style), version=rulewood.__version__)
    for kind in (Heading, Listing, Table):
        environment.tests[kind.__name__] = lambda block, kind=kind: isinstance(block, kind)
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def framed(page: str) -> str:
    """A page inside a notebook, whose own styles it must leave alone."""
    style = "width: 100%; height: 640px; border: 1px solid #c3cad1; resize: vertical"
    return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(page)}"></iframe>'
