"""What `init` proposes, what it never decides alone, and asking in a real terminal."""

import os
import pty
import select
import subprocess
import sys

import pytest
import yaml

from depool_ray.errors import BadInput
from depool_ray.grid.load import load_grid
from depool_ray.scaffold import init_folder
from depool_ray.study.table import ColumnRole
from tests.scaffold.test_label_tables import PEOPLE, labels, lay_out

PROMPT = b"leaves it open): "


def with_columns(folder, label, columns):
    lay_out(folder, "p{n}", "wav/p{n}.wav")
    columns = {"ID": lambda n: f"p{n}"} | label | columns
    rows = [[cell(n) for cell in columns.values()] for n in PEOPLE]
    folder.table("t.csv", ",".join(columns), rows)
    return folder.init()


def score(n):
    return n % 2 * 10 + n // 2


def words(*names):
    return lambda n: names[n % len(names)]


@pytest.mark.parametrize("label", [{"label": words(0, 1)}, {"phq9": score}])
@pytest.mark.parametrize("title", ["location", "phq_mode", "site", "sex", "Ort", "phq_kind"])
def test_a_column_that_gives_the_label_away_stays_a_rival_even_on_enter(folder, label, title):
    draft = with_columns(folder, label, {title: words("north", "south")})
    if "outcomes" in draft.options:
        question = draft.questions["outcomes"]
        assert (list(question.choices), question.proposal) == ([title], [])
    assert ("outcomes" in draft.options) == (title in ("Ort", "phq_kind") and "label" in label)
    (folder.path / "grid.yaml").unlink()
    init_folder(folder.path, asker=lambda question: question.proposal)
    assert rivals_of(folder.read()) == {title.casefold()}


@pytest.mark.parametrize(
    ("classes", "proposed"),
    [
        (("HC", "MDD"), ["PHQ8_Score", "PHQ8_Sleep", "phq_2", "HAM-D"]),
        (("HC", "dementia"), ["mmse"]),
        (("A", "B"), ["PHQ8_Score", "PHQ8_Sleep", "phq_2", "HAM-D", "mmse", "vhi_score"]),
    ],
)
def test_measures_of_the_labels_own_illness_are_proposed(folder, classes, proposed):
    titles = ["PHQ8_Score", "PHQ8_Sleep", "phq_2", "HAM-D", "mmse", "vhi_score", "quality_score"]
    columns = dict.fromkeys([*titles, "coffee"], lambda n: n % 3)
    question = with_columns(folder, {"diagnosis": words(*classes)}, columns).questions["outcomes"]
    assert (list(question.choices), question.proposal) == (titles, proposed)


def rivals_of(corpus):
    return {column.name for column in corpus.columns if column.role is ColumnRole.RIVAL}


@pytest.mark.parametrize("path", ["{}/p{}.wav", "wav/p{1}_{0}.wav"])
def test_paths_that_spell_the_class_are_no_rival(folder, path):
    labels(folder)
    for n in PEOPLE:
        folder.put(path.format(["control", "depressed"][n % 2], n))
    folder.init()
    assert rivals_of(folder.read()) == set()


def test_other_folders_that_give_the_label_away_stay_rivals(folder):
    labels(folder)
    for n in PEOPLE:
        folder.put(f"{['campus', 'ward'][n % 2]}/p{n}.wav")
    folder.init()
    assert rivals_of(folder.read()) == {"folder 1"}


def test_numbers_with_units_are_not_dropped_as_free_text(folder):
    with_columns(folder, {"label": words(0, 1)}, {"Alter": lambda n: f"{20 + 3 * n + 9} Jahre"})
    with pytest.raises(BadInput, match="Alter"):
        folder.read()


def test_free_text_and_numbered_groups_are_declared(folder):
    columns = {
        "notes": lambda n: f"slept {'very ' * n}badly",
        "interviewer": lambda n: "abcdefghij"[n % 10] * 3,
        "site_id": words(1, 2, 3, 4, 5, 6, 7),
        "years_in_country": lambda n: n,
    }
    draft = with_columns(folder, {"label": words(0, 1)}, columns)
    assert draft.options["ignore"] == ["notes"]
    assert draft.options["categorical"] == ["interviewer", "site_id"]
    assert rivals_of(folder.read()) == set(columns) - {"notes"}


@pytest.mark.parametrize(("title", "proposal"), [("MMSE", "< 24"), ("PHQ-9", "10"), ("phq2", None)])
def test_which_way_a_score_runs_is_asked(folder, title, proposal):
    question = with_columns(folder, {title: lambda n: 30 - score(n)}, {}).questions["threshold"]
    assert question.proposal == proposal
    assert {name: one[0] for name, one in folder.examples('"< 24"').items()} == {
        f"p{n}": n % 2 for n in PEOPLE
    }


def test_the_authors_split_is_asked_about(folder):
    subset = {"subset": lambda n: "Train" if n < 9 else "TEST"}
    assert list(with_columns(folder, {"label": words(0, 1)}, subset).questions) == ["splits"]
    assert "  - null to draw new folds" in folder.said
    lines = (folder.path / "splits.csv").read_text().split()
    assert lines == ["speaker,role", *(f"p{n},{'train' if n < 9 else 'test'}" for n in PEOPLE)]


@pytest.mark.parametrize("place", ["{group}/p{n}.wav", "wav/p{n}.wav"])
def test_a_table_for_each_class_gives_the_labels(folder, place):
    expected = lay_out(folder, "p{n}", place)
    for label, group in enumerate(["HC", "MDD"]):
        rows = [(f"p{n}", 20 + n, 30 - n) for n in PEOPLE if n % 2 == label]
        folder.table(f"{group}_meta.csv", "ID,age,mmse", rows)
    folder.init()
    outcomes = list(folder.started.draft.questions["outcomes"].choices)
    assert folder.examples("MDD", str(outcomes)) == expected


def text_grid(n, tiers):
    text = f'"ooTextFile"\n"TextGrid"\n0 9\n<exists>\n{len(tiers)}\n'
    for tier, (start, end) in tiers.items():
        text += f'"IntervalTier"\n"{tier}"\n0 9\n1\n{start} {end} "I slept {n} hours."\n'
    return text


def ordinary_study(folder):
    lay_out(folder, "p{n}", "wav/p{n}.wav")
    rows = [
        (f"p{n}", ["HC", "MDD"][n % 2], score(n), 30 + n, "fm"[n > 6], 1 + n % 3, "so " * n)
        for n in PEOPLE
    ]
    folder.table("people.csv", "id,diagnosis,PHQ-9,age,sex,site,notes", rows)
    for n in PEOPLE:
        tiers = {"Doctor (clinic)": (0, 2), "Patient (phone)": (2, 9), "comments": (1, 8)}
        folder.put(f"marks/p{n}.TextGrid", text_grid(n, tiers))


def in_terminal(folder, *typed):
    """Run `init` on a pseudo-terminal, typing one text at each prompt. Gives what it showed."""
    ours, theirs = pty.openpty()
    command = [sys.executable, "-c", "from depool_ray.cli import app; app()", "init", folder.path]
    shown, answered = b"", 0
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        try:
            while select.select([ours], [], [], 120)[0]:
                shown += os.read(ours, 4096)
                if shown.count(PROMPT) > answered:
                    os.write(ours, typed[answered].encode())
                    answered += 1
        except OSError:  # Linux's way to say that the program has ended
            process.wait()
        finally:
            process.kill()
            os.close(ours)
    assert (process.returncode, answered) == (0, len(typed)), shown
    return shown.decode()


def corpus_options(folder):
    (options,) = yaml.safe_load((folder.path / "grid.yaml").read_text())["corpora"].values()
    return options


def test_enter_three_times_settles_an_ordinary_study(folder):
    ordinary_study(folder)
    in_terminal(folder, "\n", "\n", "\n")
    options = corpus_options(folder)
    answers = [options[key] for key in ("positive", "voice", "outcomes")]
    assert answers == ["MDD", "Patient (phone)", ["PHQ-9"]]
    first = folder.read().examples[0]
    assert (first.label, [(turn.start, turn.end) for turn in first.turns]) == (1, [(2, 9)])
    assert {"age", "sex", "site"} <= set(first.attributes)
    grid = load_grid(folder.path / "grid.yaml").grid
    assert not {"folds", "training", "controls"} & grid.model_fields_set


def test_a_wrong_answer_is_asked_again_and_a_question_may_stay_open(folder):
    ordinary_study(folder)
    shown = in_terminal(folder, "MDE\n", "1\n", "?\n", "none\n")
    assert "Did you mean 'MDD'?" in shown
    options = corpus_options(folder)
    assert [options[key] for key in ("positive", "voice", "outcomes")] == [["HC"], "???", []]
    with pytest.raises(BadInput, match=r"voice is still \?\?\?"):
        load_grid(folder.path / "grid.yaml")


def test_an_answer_decides_the_next_question(folder):
    lay_out(folder, "p{n}", "wav/p{n}.wav")
    folder.table("t.csv", "id,Punkte", [(f"p{n}", score(n)) for n in PEOPLE])
    in_terminal(folder, "punkte\n", "\n", "ten\n", "severity\n")
    assert load_grid(folder.path / "grid.yaml").grid.task == "severity"
    assert "threshold" not in corpus_options(folder)


def test_a_copy_of_the_table_is_private(folder):
    lay_out(folder, "p{n}", "{group}/p{n}/a.wav")
    folder.init()
    assert (folder.path / "recordings.csv").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("answer", ["classes", ["classes"]])
def test_three_labels_may_be_told_apart(folder, answer):
    draft = with_columns(folder, {"diagnosis": words("HC", "MDD", "bipolar")}, {})
    assert "classes" in draft.questions["positive"].choices
    (folder.path / "grid.yaml").unlink()
    init_folder(folder.path, asker=lambda one: answer if one.key == "positive" else one.proposal)
    grid = load_grid(folder.path / "grid.yaml").grid
    assert (grid.task, [corpus.positive for corpus in grid.corpora.values()]) == ("classes", [None])


def test_a_column_of_tasks_stays_a_rival_and_is_pointed_out(folder):
    rows = []
    for n in PEOPLE:
        for take, task in enumerate(["reading", "story"]):
            folder.put(f"wav/r{n}x{take}.wav")
            rows.append([f"p{n}", n % 2, task, f"wav/r{n}x{take}.wav"])
    folder.table("study.csv", "participant,label,Speech task,audio", rows)
    assert not folder.init().questions
    assert 'theme: "Speech task"' in folder.said
    assert rivals_of(folder.read()) == {"speech task"}


@pytest.mark.parametrize(("title", "proposal"), [("group", "1"), ("status", "1"), ("control", "0")])
def test_zero_and_one_are_asked_about_under_a_title_that_does_not_say_which(
    folder, title, proposal
):
    with_columns(folder, {title: words(0, 1)}, {})
    (folder.path / "grid.yaml").unlink()
    proposals = {}

    def owner(question):
        proposals[question.key] = question.proposal
        return {"columns.label": title, "positive": "0"}[question.key]

    init_folder(folder.path, asker=owner)
    assert proposals["positive"] == proposal
    assert [one.label for one in folder.read().examples] == [1 - n % 2 for n in PEOPLE]


def test_numbers_that_part_the_classes_are_offered_but_not_proposed_as_outcomes(folder):
    columns = {"Punkte": score, "Gewicht": lambda n: 60 + n}
    question = with_columns(folder, {"label": words(0, 1)}, columns).questions["outcomes"]
    assert (list(question.choices), question.proposal) == (["Punkte"], [])


@pytest.mark.parametrize("path", ["{0}/p{1}_{2}.wav", "p{1}_{0}_{2}.wav"])
def test_the_names_of_files_that_a_table_lists_are_a_rival_without_their_class(folder, path):
    device = words("phone", "phone", "studio")
    for n in PEOPLE:
        folder.put(path.format(["control", "depressed"][n % 2], n, device(n)))
    folder.init()
    corpus = folder.read("recordings.csv", "depressed")
    assert rivals_of(corpus) == {"file name"}
    assert {one.speaker: one.attributes["file name"] for one in corpus.examples} == {
        f"p{n}": device(n) for n in PEOPLE
    }


def test_the_folders_of_transcripts_are_a_rival(folder):
    labels(folder)
    place = words("online", "online", "ward")
    for n in PEOPLE:
        folder.put(f"texts/{place(n)}/p{n}.txt", "I slept " + "very " * n + "badly.")
    folder.init()
    corpus = folder.read(kind="text")
    assert rivals_of(corpus) == {"folder 1"}
    assert [one.attributes["folder 1"] for one in corpus.examples] == list(map(place, PEOPLE))
