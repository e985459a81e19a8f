"""A command's page, for a notebook."""

import html
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

from ._commands import run
from ._errors import UsageError
from ._words import Option, Source

Command = Literal["inspect", "plan", "report", "diff", "bench", "compare"]


@dataclass
class Page:
    """What `--html` writes. A notebook shows it in a frame that is `height` pixels high."""

    html: str = field(repr=False)
    height: int

    def _repr_html_(self) -> str:
        # The frame keeps the page's scripts and styles away from the notebook's.
        return (
            '<iframe title="tokenroof" sandbox="allow-scripts allow-downloads" '
            'allow="clipboard-write *" '
            f'style="width:100%;height:{self.height:d}px;border:0" '
            f'srcdoc="{html.escape(self.html)}"></iframe>'
        )


def page(name: Command, /, *inputs: Source, height: int = 800, **options: Option) -> Page:
    """Runs a command with the arguments of its function, and gives its page."""
    if name not in get_args(Command):
        raise UsageError(f"only these commands have a page: {', '.join(get_args(Command))}")
    if "html" in options:
        raise UsageError(f"to write the page to a file, call tokenroof.{name} with html")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "page.html")
        run(name, inputs, {**options, "html": file})
        return Page(file.read_text(encoding="utf-8"), height)
