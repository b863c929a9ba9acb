"""Writing a report again: what is kept, what is replaced, and what is not worked out twice."""

import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from depool_ray.analysis.results import Results
from depool_ray.pipeline import write_outputs
from depool_ray.report import build
from depool_ray.report.build import write_report, write_tables
from depool_ray.store.location import Location
from depool_ray.store.ownership import SummaryFolder
from tests.fake_runs import fake_run
from tests.store.released_study import MERGED_TABLES

RELEASED_RUN = Path(__file__).parents[1] / "store/format-1-reported/run"


@pytest.fixture(autouse=True)
def without_figures(monkeypatch):
    monkeypatch.setattr("depool_ray.report.figures.canvas.export", lambda *_: {"png": b"picture"})


def small_run(where, **options):
    return fake_run(where, None, ["mfcc"], ["linear"], stored=True, **{"seeds": [0], **options})


def write(run, files):
    SummaryFolder(Location.parse(run)).write(files, remove_others=True)


def contents(run):
    return {file.name: file.read_bytes() for file in (run / "summary").iterdir()}


def test_files_that_no_longer_apply_go_and_a_users_own_stay(tmp_path):
    write(tmp_path, {"a.csv": b"1", "b.csv": b"2", "edited.tex": b"3"})
    (tmp_path / "summary/notes.csv").write_bytes(b"mine")
    (tmp_path / "summary/edited.tex").write_bytes(b"3, for my paper")
    write(tmp_path, {"a.csv": b"4"})
    expected = {"a.csv": b"4", "notes.csv": b"mine", "edited.tex": b"3, for my paper"}
    assert contents(tmp_path) == expected


def test_ours_gives_way_to_a_users_file_of_the_same_name_until_it_is_moved(tmp_path, capsys):
    write(tmp_path, {"index.csv": b"1"})
    (tmp_path / "summary/index.csv").write_bytes(b"mine")
    for content in (b"2", b"3"):
        write(tmp_path, {"index.csv": content})
        assert contents(tmp_path) == {"index.csv": b"mine", "index.depool-ray.csv": content}
    assert "index.depool-ray.csv" in capsys.readouterr().err
    (tmp_path / "summary/index.csv").unlink()
    write(tmp_path, {"index.csv": b"4"})
    assert contents(tmp_path) == {"index.csv": b"4"}


def test_a_write_that_is_cut_off_leaves_its_files_ours(tmp_path, monkeypatch):
    write(tmp_path, {"a.csv": b"old", "b.csv": b"old"})
    real_write = Location.write

    def fail_at_b(self, *parts):
        if self.name == "b.csv":
            raise KeyboardInterrupt
        real_write(self, *parts)

    with monkeypatch.context() as patch:
        patch.setattr(Location, "write", fail_at_b)
        with pytest.raises(KeyboardInterrupt):
            write(tmp_path, {"a.csv": b"new", "b.csv": b"new"})
    write(tmp_path, {"a.csv": b"newer", "b.csv": b"newer"})
    assert contents(tmp_path) == {"a.csv": b"newer", "b.csv": b"newer"}


def test_a_released_report_keeps_its_files_its_columns_and_the_users_additions(tmp_path):
    run = shutil.copytree(RELEASED_RUN, tmp_path / "run")
    released = {file.name: file for file in (RELEASED_RUN / "summary").iterdir()}
    own = {"notes.csv": b"a,b\n", "cohort.csv": b"my,cohort\n"}
    for name, content in own.items():
        (run / "summary" / name).write_bytes(content)
    write_report(Results.open(run))

    now = contents(run)
    assert {name: now[name] for name in own} == own
    assert [name for name in now if ".depool-ray." in name] == ["cohort.depool-ray.csv"]
    assert released.keys() - now.keys() == released.keys() & MERGED_TABLES
    for name, file in released.items():
        if name in now:
            assert set(pd.read_csv(run / "summary" / name)) >= set(pd.read_csv(file)), name
    assert "lacks measurements" in (run / "report.html").read_text()


def test_a_users_index_names_nothing_for_deletion(tmp_path):
    (tmp_path / "summary").mkdir()
    own = {"index.csv": b"file,about\nnotes.csv,mine\n", "notes.csv": b"mine"}
    for name, content in own.items():
        (tmp_path / "summary" / name).write_bytes(content)
    write(tmp_path, {"index.csv": b"ours"})
    assert contents(tmp_path) == own | {"index.depool-ray.csv": b"ours"}


def test_an_unchanged_run_gives_the_same_findings_without_drawing_or_judging(tmp_path):
    opening = write_report(small_run(tmp_path))
    code = (
        "import sys; from depool_ray.analysis.results import Results;"
        "from depool_ray.report.build import write_report;"
        f"print(write_report(Results.open({str(tmp_path)!r})));"
        "print({'matplotlib', 'scipy.stats', 'depool_ray.analysis.verdict'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.splitlines() == [repr(opening), "set()"]


@pytest.mark.parametrize("file", ["importers/tables/values.py", "problems.py", "report/page.jinja"])
def test_a_change_anywhere_in_the_package_redraws_the_report(tmp_path, monkeypatch, file):
    source, page = tmp_path / "package" / file, tmp_path / "run/report.html"
    source.parent.mkdir(parents=True)
    monkeypatch.setattr(build, "PACKAGE", tmp_path / "package")
    monkeypatch.setattr(build, "_code_digest", build._code_digest.__wrapped__)
    small_run(tmp_path / "run")
    files = []
    for code in ("one", "one", "two"):
        source.write_text(code)
        write_report(Results.open(tmp_path / "run"))
        files.append((page.stat().st_ino, page.stat().st_mtime_ns))
    assert files[0] == files[1] != files[2]


def test_a_lost_or_cut_file_is_made_again(tmp_path):
    write_report(small_run(tmp_path))
    for name in ("report.html", "predictions.csv", "summary/by-head.csv"):
        whole = (tmp_path / name).read_bytes()
        (tmp_path / name).write_bytes(whole[:20])
        write_report(Results.open(tmp_path))
        assert (tmp_path / name).read_bytes() == whole


def test_new_results_or_measurements_give_new_findings_even_without_a_report(tmp_path):
    def findings(**options):
        write_tables(small_run(tmp_path, **options))
        return set(pd.read_csv(tmp_path / "summary/findings.csv")["finding"])

    assert "signal" in findings(effect=lambda trial: 4, recording=None)
    assert "win" in findings(effect=lambda trial: 4)
    assert "nothing" in findings(effect=lambda trial: 0)


WITHOUT_A_REPORT = {"findings.csv", "collapse.csv", "robustness.csv"}


def test_without_a_report_a_current_one_stays_and_a_stale_one_goes(tmp_path):
    write_report(small_run(tmp_path, effect=lambda trial: 4))
    (tmp_path / "summary/notes.csv").write_bytes(b"mine")
    (tmp_path / "summary/by-head.csv").write_bytes(b"edited for my paper")
    before = contents(tmp_path)
    write_outputs(Results.open(tmp_path), report=False)
    assert contents(tmp_path) == before
    assert (tmp_path / "report.html").exists()

    write_outputs(small_run(tmp_path, effect=lambda trial: 0), report=False)
    assert contents(tmp_path).keys() == WITHOUT_A_REPORT | {"notes.csv", "by-head.csv"}
    assert not (tmp_path / "report.html").exists()


def test_a_stale_page_that_was_edited_is_kept_with_a_warning(tmp_path, capsys):
    write_report(small_run(tmp_path, effect=lambda trial: 4))
    page = tmp_path / "report.html"
    edited = page.read_text() + "<p>My remarks</p>"
    page.write_text(edited)
    write_outputs(small_run(tmp_path, effect=lambda trial: 0), report=False)
    assert page.read_text() == edited
    assert "Warning" in capsys.readouterr().err


def test_the_first_releases_report_goes_too_though_it_has_no_ledger(tmp_path):
    run = shutil.copytree(RELEASED_RUN, tmp_path / "run")
    (run / "report.html").write_text("<title>grid: depool-ray report</title>")
    write_outputs(Results.open(run), report=False)
    assert contents(run).keys() == WITHOUT_A_REPORT
    assert not (run / "report.html").exists()
