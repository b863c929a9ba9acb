import subprocess
import sys

import pandas as pd
import pytest

from depool_ray.importers.splits import read_splits
from depool_ray.report.build import write_tables
from depool_ray.report.table_files import csv_text
from depool_ray.report.terminal import show_findings, show_summary
from depool_ray.screen import printable
from depool_ray.store.location import Location
from tests.fake_runs import fake_corpus, fake_run

AXES = "corpus,backbone,head,condition,seed,fold"
HEADERS = {
    "trials.csv": f"{AXES},protocol,status,epoch,accuracy,f1,auc,sensitivity,specificity,utility,"
    "collapsed,seconds",
    "predictions.csv": f"{AXES},speaker,label,probability",
    "splits.csv": "corpus,fold,speaker,role",
    "problems.csv": "corpus,where,what,action",
    "summary/collapse.csv": "condition,by,name,trials,collapsed,rate",
    "summary/robustness.csv": "corpus,condition,kind,head,f1_mean",
    "summary/findings.csv": "corpus,condition,finding,text",
}


@pytest.mark.parametrize("status", ["done", "failed", "missing"])
def test_columns_are_fixed_whatever_has_finished(tmp_path, status):
    write_tables(fake_run(tmp_path, status=lambda trial: status, stored=True))
    for name, header in HEADERS.items():
        assert (tmp_path / name).read_text().startswith(header)
    rows = pd.read_csv(tmp_path / "trials.csv", dtype=str, keep_default_na=False)
    assert set(rows["collapsed"]) == {"done": {"false"}, "failed": {""}, "missing": set()}[status]


def test_probabilities_and_splits_are_read_back_exactly(tmp_path):
    results = fake_run(tmp_path)
    write_tables(results)
    written = pd.read_csv(tmp_path / "predictions.csv", dtype=str)
    assert list(map(float, written["probability"])) == list(results.predictions["probability"])
    splits = read_splits(Location.parse(tmp_path / "splits.csv"), "clinic")
    assert splits == dict(enumerate(results.stored_plan.corpora["clinic"].roles))


def test_every_table_marks_synthetic_and_test_selected_rows(tmp_path):
    problems = [{"where": "a.wav", "what": "unreadable", "action": "skipped"}]
    corpora = {
        n: fake_corpus(n, synthetic=n == "made", problems=problems) for n in ("made", "real")
    }
    write_tables(fake_run(tmp_path, corpora, protocol="paper"))
    for name in HEADERS:
        table = pd.read_csv(tmp_path / name)
        assert set(table["selection"]) == {"test-selected"}
        real = table.get("corpus", table.get("name")) == "real"
        assert list(table["synthetic"]) == list(~real)


def test_text_is_never_a_formula_and_numbers_stay_numbers():
    frame = pd.DataFrame({"=name": ["=1+1", "'@a", "-x", "it's"], "mcc": [-0.5, 0, 1, None]})
    assert csv_text(frame) == "'=name,mcc\n'=1+1,-0.5\n''@a,0.0\n'-x,1.0\nit's,\n"


def test_tables_load_no_heavy_library():
    heavy = "{'matplotlib', 'scipy.stats', 'torch', 'ray'}"
    code = f"import sys, depool_ray.report.build; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_terminal_shows_names_as_text_with_the_caveats(tmp_path, capsys):
    corpora = {"made": fake_corpus("made", synthetic=True)}
    results = fake_run(tmp_path, corpora, heads=["[bold]x[/bold]"], protocol="paper")
    show_summary(results)
    shown = capsys.readouterr().out
    row = next(line for line in shown.splitlines() if line.startswith("[bold]x[/bold]"))
    assert f"{results.trials['auc'].mean():.3f}" in row
    assert all(text in shown for text in ("By backbone", "Synthetic data", "test-selected"))


def test_terminal_keeps_many_conditions_apart_and_short(tmp_path, capsys):
    conditions = [f"c{number}" for number in range(8)]
    show_summary(
        fake_run(tmp_path, conditions=conditions, bias=lambda t: 20 * (t["condition"] == "c3"))
    )
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[1] for line in lines if line.endswith("40/40")] == ["c3"]
    assert len(lines) < 40


def test_terminal_gives_a_sweep_one_line_a_layer(tmp_path, capsys):
    layers = [f"layer-{number}" for number in range(13)]
    results = fake_run(tmp_path, None, ["wavlm"], ["linear"], layers, [0], task="severity")
    show_summary(results)
    lines = capsys.readouterr().out.strip().splitlines()
    last = results.trials.query("condition == 'layer-12'")["ccc"].mean()
    assert (len(lines), lines[-1].split()[:2]) == (3 + 13, ["12", f"{last:.2f}"])


def test_terminal_prints_rows_of_the_findings_and_no_escape_sequence(tmp_path, capsys):
    name = "clinic\x1b]0;title\x07"
    results = fake_run(tmp_path, {name: fake_corpus(name)}, heads=["\x1b[2Jhead"])
    show_summary(results)
    assert not {"\x1b", "\x07"} & set(capsys.readouterr().out)
    show_findings(results)
    printed = capsys.readouterr().out.strip().splitlines()
    texts = pd.read_csv(tmp_path / "summary/findings.csv")["text"]
    assert 1 <= len(printed) <= 6
    assert set(printed) <= set(map(printable, texts))
