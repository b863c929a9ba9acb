"""Which sections the report has, and the files that they become."""

from collections.abc import Callable

import pandas as pd

from depool_ray.analysis.results import Results
from depool_ray.analysis.summaries import marked
from depool_ray.report import canvas
from depool_ray.report.blocks import Blocks, Figure, Table
from depool_ray.report.latex import latex_text
from depool_ray.report.page import Page
from depool_ray.report.sections import (
    best,
    checklist,
    collapse,
    controls,
    depool,
    ensembles,
    generalising,
    methods,
    missing,
    models,
    overview,
    ranking,
    scores,
    speakers,
    text,
)
from depool_ray.report.study import Study, study_of
from depool_ray.report.tables import csv_text, summary_files
from depool_ray.report.wording import caveats, unfinished
from depool_ray.screen import count
from depool_ray.store.ownership import INDEX

# A section that yields no block is left out.
Sections = dict[str, Callable[[Study], Blocks]]
RESULT_CHAPTERS: dict[str, Sections] = {
    "Results": {
        "The best model": best.best_model,
        "Scores": scores.scores,
        "Transfer between corpora": generalising.transfer,
        "Text models": text.text_models,
        "Ensembles": ensembles.ensembles,
        "Speech with text": ensembles.fusion,
        "Beside the DEPOOL paper": depool.beside_depool,
    },
    "What else could explain them": {
        "Baselines": controls.baselines,
        "Shuffled labels": controls.shuffled_labels,
        "Subgroups": speakers.scores_by_subgroup,
        "The optimism gap": models.optimism_gap,
        "What this study could detect": controls.power,
    },
    "What holds up": {
        "Robustness": ranking.ranking,
        "Which differences hold": ranking.comparisons,
        "Do the rankings agree?": generalising.agreement,
        "Sources of variance": scores.variance,
        "Does the order of clips matter?": generalising.order_of_clips,
        "How often trials collapse": collapse.rates,
        "Why they collapse": collapse.causes,
        "Does averaging help?": collapse.averaging,
        "Layers, searches and sizes": models.inside_the_models,
    },
}
FOR_A_PAPER = "For a paper"
PLAN_SECTIONS: Sections = {
    "What is missing": missing.what_is_missing,
    "Who was analysed": speakers.who_was_analysed,
    "Methods": methods.methods,
}


def make_report(results: Results) -> tuple[str, dict[str, bytes]]:
    """Return report.html, and the content of each file of summary/ by name."""
    study = study_of(results)
    page = _page(study)
    warnings = caveats(results.trials)
    if len(study.done) < len(results.trials):
        warnings.append(f"From {len(study.done):,} of {count(len(results.trials), 'trial')}.")

    files, captions, pictures = {}, {}, {}
    for block in page.blocks():
        if isinstance(block, Table):
            by_suffix = {
                "csv": csv_text(marked(block.frame, results)).encode(),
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
    files |= summary_files(study)
    index = pd.DataFrame({"file": list(files), "caption": [captions.get(name) for name in files]})
    files[INDEX] = csv_text(marked(index, results)).encode()
    return page.html(pictures), files


def _page(study: Study) -> Page:
    trials = study.results.trials
    banners = [*caveats(trials), unfinished(trials), missing.unmeasured(study)]
    page = Page(
        name=study.plan.name,
        about=_about(trials),
        banners=[banner for banner in banners if banner],
        opening=[(sentence.headline, sentence.detail) for sentence in study.opening],
        top=list(overview.overview(study)),
    )
    chapters = {} if study.done.empty else dict(RESULT_CHAPTERS)
    chapters[FOR_A_PAPER] = PLAN_SECTIONS
    for chapter, sections in chapters.items():
        made = {title: list(section(study)) for title, section in sections.items()}
        page.chapters[chapter] = {title: blocks for title, blocks in made.items() if blocks}
    supplied = {block.name for block in page.blocks() if not isinstance(block, str)}
    page.chapters[FOR_A_PAPER]["TRIPOD+AI checklist"] = [checklist.checklist(study, supplied)]
    return page


def _about(trials: pd.DataFrame) -> str:
    corpora = trials["corpus"].nunique()
    sizes = ["1 corpus" if corpora == 1 else f"{corpora} corpora"]
    for axis in ("backbone", "head", "condition", "seed", "fold"):
        sizes.append(count(trials[axis].nunique(), axis))
    return f"{count(len(trials), 'trial')}: {', '.join(sizes)}."
