"""What the run lacks: unfinished trials, and what older runs did not record."""

from depool_ray.report.blocks import MODEL_COLUMNS, Blocks, Table, whole
from depool_ray.report.study import Study
from depool_ray.report.wording import listed
from depool_ray.store.records import Status


def unmeasured(study: Study) -> str:
    """Say which corpora have audio that was not measured. Empty if there are none."""
    if study.done.empty:
        return ""
    lacking = []
    for name, corpus in study.plan.corpora.items():
        has_audio = any(example.clips for example in corpus.examples)
        if has_audio and not corpus.trained_on and name not in study.results.measured:
            lacking.append(corpus.source)
    if not lacking:
        return ""
    return (
        f"The recordings of {listed(dict.fromkeys(lacking))} have not been measured, so the "
        "recording baseline and the screen for the same voice under two ids are missing. Run the "
        "same grid again to add them: nothing is retrained."
    )


def what_is_missing(study: Study) -> Blocks:
    """Yield what an older run did not record, and the cells with unfinished trials."""
    if study.plan.format == 1:
        yield (
            "This run was made by an earlier version, which did not count every speaker that it "
            "left out or look for every kind of leak. Run the same grid again to add that."
        )
    trials = study.results.trials
    keys = ["corpus", "condition", "kind", "backbone", "head"]
    marks = {status.value: trials["status"] == status for status in Status}
    table = trials.assign(**marks).groupby(keys, sort=False)[list(marks)].sum().reset_index()
    table = table[table["failed"] + table["missing"] > 0]
    if len(table):
        yield Table(
            "unfinished",
            "Models with trials that failed or have not run",
            "Such trials count in no score, and never as a collapse. Means over different trials "
            "may not be comparable; paired comparisons use only the trials that both sides have.",
            table,
            MODEL_COLUMNS | {name.title(): whole(name) for name in marks},
            study.where,
        )
