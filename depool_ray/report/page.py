"""Blocks as one HTML page, which opens offline."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import resources

import jinja2

from depool_ray.report.blocks import Block

MOST_OPEN_ROWS = 30
MOST_ROWS = 300
# From a figure's pixels to the page's, so that its text is about as large as the page's.
SCALE = 0.56


@dataclass
class Page:
    """What the page shows, from top to bottom."""

    name: str
    about: str
    banners: list[str]
    opening: Sequence[tuple[str, str]]
    """Findings, each as a headline and its detail."""
    top: list[Block]
    """What is shown before anything is unfolded."""
    chapters: dict[str, dict[str, list[Block]]] = field(default_factory=dict)
    """The blocks of each section of each chapter, by their titles."""

    def blocks(self) -> list[Block]:
        """Return every block, in the page's order."""
        blocks = list(self.top)
        for sections in self.chapters.values():
            for section in sections.values():
                blocks += section
        return blocks

    def html(self, pictures: dict[str, bytes]) -> str:
        """Return the page, given each figure's PNG by the figure's name."""
        source = resources.files(__package__).joinpath("page.html.jinja").read_text("utf-8")
        return jinja2.Template(source, autoescape=True, trim_blocks=True).render(
            **vars(self),
            images={name: base64.b64encode(png).decode() for name, png in pictures.items()},
            widths={name: round(_pixels_wide(png) * SCALE) for name, png in pictures.items()},
            most_open_rows=MOST_OPEN_ROWS,
            most_rows=MOST_ROWS,
        )


def _pixels_wide(png: bytes) -> int:
    """The width is the first field of a PNG's header."""
    return int.from_bytes(png[16:20], "big")
