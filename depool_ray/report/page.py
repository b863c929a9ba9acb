"""Which sections the report has, and the page and the files that they become."""

import base64
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib import resources

import jinja2
import pandas as pd

from depool_ray.analysis.results import Results
from depool_ray.report.blocks import Figure, Part, Parts, ResultTable
from depool_ray.report.figures import canvas
from depool_ray.report.run_view import RunView, view_of
from depool_ray.report.sections import (
    best,
    checklist,
    depool,
    generalising,
    heard,
    methods,
    overview,
    ranking,
    rivals,
    scores,
    speakers,
    text_models,
    training,
    use,
)
from depool_ray.report.table_files import latex_text
from depool_ray.report.wording import caveats, unfinished
from depool_ray.screen import count
from depool_ray.store.ownership import INDEX

MOST_OPEN_ROWS = 30
MOST_ROWS = 300
# From a figure's pixels to the page's, so that its text is about as large as the page's.
SCALE = 0.56
# A section with nothing to say yields no block, and is left out.
Sections = dict[str, Callable[[RunView], Parts]]
WHAT_HOLDS_UP = "What holds up"
COLLAPSE = "How often trials collapse"
RESULT_CHAPTERS: dict[str, Sections] = {
    "Results": {
        "The best model": best.best_model,
        "Scores": scores.scores,
        "What was heard": heard.what_was_heard,
        "Transfer between corpora": generalising.transfer,
        "Text models": text_models.text_models,
        "Ensembles": text_models.ensembles,
        "Speech with text": text_models.fusion,
        "Beside the DEPOOL paper": depool.beside_depool,
    },
    "Whether it would be of use": {
        "At a threshold": use.at_its_threshold,
        "In groups that were held out": use.by_site,
        "Change within a person": use.change,
    },
    "What else could explain them": {
        "Baselines": rivals.baselines,
        "Shuffled labels": rivals.shuffled_labels,
        "Subgroups": speakers.scores_by_subgroup,
        "The optimism gap": training.optimism_gap,
        "What this study could detect": rivals.power,
    },
    WHAT_HOLDS_UP: {
        "Robustness": ranking.ranking,
        "Which differences hold": ranking.comparisons,
        "Do the rankings agree?": generalising.agreement,
        "Sources of variance": scores.variance,
        "Does the order of clips matter?": generalising.order_of_clips,
        COLLAPSE: training.collapse_rates,
        "Why they collapse": training.why_they_collapse,
        "Does averaging help?": training.averaging,
        "Inside the models": training.inside_the_models,
    },
}
FOR_A_PAPER = "For a paper"
PLAN_SECTIONS: Sections = {
    "What is missing": speakers.what_is_missing,
    "Who was analysed": speakers.who_was_analysed,
    "Matching": speakers.balance,
    "Methods": methods.methods,
}


@dataclass
class Page:
    """What the page shows, from top to bottom."""

    name: str
    about: str
    banners: list[str]
    opening: Sequence[tuple[str, str]]
    """Findings, each as a headline and its detail."""
    top: list[Part]
    """What is shown before anything is unfolded."""
    chapters: dict[str, dict[str, list[Part]]] = field(default_factory=dict)
    """The blocks of each section of each chapter, by their titles."""
    only_as_files: list[Part] = field(default_factory=list)
    """Those that have nothing to say on the page, but whose files a program may read."""

    def blocks(self) -> list[Part]:
        """Return every block, in the page's order."""
        blocks = list(self.top)
        for sections in self.chapters.values():
            for section in sections.values():
                blocks += section
        return blocks + self.only_as_files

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


def make_report(results: Results) -> tuple[str, dict[str, bytes]]:
    """Return report.html, and the content of each file of summary/ by name."""
    study = view_of(results)
    page = _page(study)
    warnings = caveats(results.trials)
    if len(study.done) < len(results.trials):
        warnings.append(f"From {len(study.done):,} of {count(len(results.trials), 'trial')}.")

    files, captions, pictures = {}, {}, {}
    for block in page.blocks():
        if isinstance(block, ResultTable):
            by_suffix = {
                "csv": study.csv_file(block.frame),
                "tex": latex_text(block, warnings).encode(),
            }
        elif isinstance(block, Figure):
            by_suffix = canvas.export(block.draw, warnings)
            pictures[block.name] = by_suffix["png"]
        else:
            continue
        for suffix, content in by_suffix.items():
            files[f"{block.name}.{suffix}"] = content
            captions[f"{block.name}.{suffix}"] = f"{block.title}. {block.note}"
    files |= study.summary_files() | methods.methods_files(study)
    index = pd.DataFrame({"file": list(files), "caption": [captions.get(name) for name in files]})
    files[INDEX] = study.csv_file(index)
    return page.html(pictures), files


def _page(study: RunView) -> Page:
    trials = study.results.trials
    banners = [
        *caveats(trials),
        unfinished(trials),
        overview.machine_text(study),
        speakers.unmeasured(study),
    ]
    page = Page(
        name=study.plan.name,
        about=overview.about(study),
        banners=[banner for banner in banners if banner],
        opening=[(sentence.headline, sentence.detail) for sentence in study.opening],
        top=list(overview.overview(study)),
    )
    chapters = {} if study.done.empty else dict(RESULT_CHAPTERS)
    chapters[FOR_A_PAPER] = PLAN_SECTIONS
    for chapter, sections in chapters.items():
        made = {title: list(section(study)) for title, section in sections.items()}
        page.chapters[chapter] = {title: blocks for title, blocks in made.items() if blocks}
    if page.chapters.get(WHAT_HOLDS_UP) and not study.done["collapsed"].any():
        page.only_as_files = page.chapters[WHAT_HOLDS_UP].pop(COLLAPSE)
    supplied = {block.name for block in page.blocks() if not isinstance(block, str)}
    page.chapters[FOR_A_PAPER]["TRIPOD+AI checklist"] = [checklist.checklist(study, supplied)]
    return page
