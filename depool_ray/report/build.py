"""report.html and summary/."""

from depool_ray.analysis.results import Results


def write_report(results: Results) -> None:
    (results.folder.place / "report.html").write(b"<!doctype html><title>depool-ray</title>")
