import json
import os
import re
import shutil
import socketserver
import subprocess

import pandas as pd
import pytest

from depool_ray.report.page import make_report
from depool_ray.report.run_view import RunView
from tests.fake_runs import fake_corpus, fake_run

pytestmark = pytest.mark.filterwarnings("error")

MARKUP = '<img src="nowhere.png">'
AWKWARD = r"[_./my $\bad{ &%#^~é抑郁.py:Max--Pool"
CHROMIUM_FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND",
)


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The report to export, of a run that reaches every section, with the worst names."""
    folder = tmp_path_factory.mktemp("run")
    corpora = {
        "=audio": fake_corpus("=audio", format="e-daic", synthetic=True),
        **{
            name: fake_corpus(name, format="daic-woz")
            for name in ("daic/sleep", "daic/diagnosed-depression")
        },
    }
    for name, corpus in corpora.items():
        for number, speaker in enumerate(corpus["speakers"]):
            speaker["words" if name == "=audio" else "clips"] = 0
            speaker["attributes"]["site"] = "tiny-clinic" if number < 4 else "*$_"[number % 3]
    results = fake_run(
        folder,
        corpora,
        backbones=["wavlm-base-plus", MARKUP, "bert", "roberta", "ens2"],
        heads=["transformer", AWKWARD, "b"],
        protocol="paper",
        permutations=1,
        bias=lambda trial: 20 * (trial["head"] == AWKWARD),
        status=lambda t: "failed" if (t["backbone"], t["fold"]) == (MARKUP, 0) else "done",
    )
    page, files = make_report(RunView(results, for_export=True))
    (folder / "report.html").write_text(page)
    (folder / "summary").mkdir()
    for name, content in files.items():
        (folder / "summary" / name).write_bytes(content)
    return folder


def published_texts(run):
    files = [run / "report.html", *run.glob("summary/*.csv"), *run.glob("summary/*.tex")]
    return {file.name: re.sub(r"base64,[^\"]+", "", file.read_text()) for file in files}


def test_every_table_and_figure_is_written_in_both_forms(run):
    named = re.findall(r'class="file">([\w-]+)\.(\w+)<', (run / "report.html").read_text())
    expected = {f"{name}.{suffix}" for name, suffix in named}
    expected |= {f"{name}.{'tex' if suffix == 'csv' else 'pdf'}" for name, suffix in named}
    assert {file.name for file in (run / "summary").iterdir()} == expected | {
        "index.csv",
        "methods.md",
        "references.bib",
    }
    assert {"late-fusion.csv", "ensemble-steadiness.tex", "seed-spread.pdf"} <= expected


def test_nothing_private_is_published(run):
    for name, text in published_texts(run).items():
        assert not re.search(r"person\d|Private Name|tiny-clinic|secret", text), name


def test_synthetic_and_test_selected_are_said_everywhere(run):
    for name, text in published_texts(run).items():
        assert "synthetic" in text.lower(), name
        assert "test-selected" in text or "last-epoch" in text, name


@needs("pdftotext")
def test_figures_carry_the_caveats_and_the_names(run):
    text = subprocess.check_output(["pdftotext", run / "summary/seed-spread.pdf", "-"], text=True)
    assert all(part in text for part in ("Synthetic data", "test-selected", MARKUP))


def test_published_figures_stand_beside_ours(run):
    depool = pd.read_csv(run / "summary/depool-table-3.csv")
    assert depool[["head", "published_f1"]].values.tolist() == [["transformer", 0.432]]
    senn = pd.read_csv(run / "summary/senn-table-3.csv").set_index("backbone")
    assert senn.loc["ens2", "published_specificity"] == 0.74


@needs("pdflatex")
def test_latex_compiles_alone_and_inside_a_paper(run, tmp_path):
    tables = sorted(run.glob("summary/*.tex"))
    inputs = "".join(f"\\input{{{table}}}\\clearpage\n" for table in tables)
    paper = tmp_path / "paper.tex"
    paper.write_text(f"\\documentclass{{article}}\\begin{{document}}\n{inputs}\\end{{document}}")
    for source in (paper, run / "summary/by-model.tex"):
        command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", source]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=120)
        assert done.returncode == 0, done.stdout[-1500:]
        assert (tmp_path / f"{source.stem}.pdf").exists()


def open_in_chromium(page, scratch):
    """The page's DOM, its console messages, and the addresses that it asked for."""
    log = scratch / "network.json"
    command = ["chromium", *CHROMIUM_FLAGS, f"--user-data-dir={scratch / 'profile'}"]
    command += ["--no-sandbox"] * (os.geteuid() == 0)
    command += ["--enable-logging=stderr", f"--log-net-log={log}", "--dump-dom", page.as_uri()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    events = [event.get("params", {}) for event in json.loads(log.read_text())["events"]]
    # The browser's own requests have no initiator; those of a local page have the origin null.
    requests = [event["url"] for event in events if event.get("initiator") in ("null", "file://")]
    return done.stdout, [line for line in done.stderr.splitlines() if "CONSOLE" in line], requests


@needs("chromium")
def test_the_page_opens_offline_without_errors(run, tmp_path):
    dom, messages, requests = open_in_chromium(run / "report.html", tmp_path)
    assert "not a diagnostic tool" in dom
    assert "&lt;img src=" in dom
    assert (messages, requests) == ([], [])
    assert all(
        link.startswith(("#", "data:")) for link in re.findall(r'<[^<>]*(?:src|href)="(.*?)"', dom)
    )


@needs("chromium")
def test_the_browser_check_notices_a_request_and_an_error(tmp_path):
    with socketserver.TCPServer(("127.0.0.1", 0), socketserver.BaseRequestHandler) as ours:
        address = f"http://127.0.0.1:{ours.server_address[1]}/a.png"
        page = tmp_path / "bad.html"
        page.write_text(f'<img src="{address}"><script>undefinedName</script>')
        _, messages, requests = open_in_chromium(page, tmp_path)
    assert messages
    assert address in requests
