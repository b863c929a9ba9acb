"""Study folders with random traits are read rightly, or else a question stays open."""

import json
import random
import uuid
from dataclasses import dataclass, field

import pandas as pd
import pytest
import yaml

from tests.tiny import invoke

PEOPLE = range(15)
NAMES = ["ana", "bo", "cyd", "dov", "eli", "fay", "gus", "hal", "ida", "jo", "kit", "lev"]
# The interviewer speaks first, for this long.
OPENING = 0.6
TRAITS = {
    "ids": ["plain", "numbers", "uuid", "repeat across sites"],
    "second id": [None, "names", "row numbers", "recording numbers"],
    "layout": ["flat", "folder each", "paths in table"],
    "sides": [None, None, "named", "lettered", "mix and tracks"],
    "turns": [None, "rttm", "table", "file per side", "unreadable"],
    "tables": ["one", "joined", "semicolons"],
    "label": ["binary", "words", "score"],
    "extra column": [None, "start", "turns", "copy of label"],
}


def answer_seconds(n):
    return 0.7 + 0.05 * n


@dataclass
class Study:
    """Writes a folder with these traits, and knows what its owner would answer."""

    folder: object
    traits: dict
    draw: random.Random
    rows: list = field(default_factory=list)
    own_files: set = field(default_factory=set)

    def write(self):
        for n in PEOPLE:
            row = self.row(n)
            name = row.get("recording_no", row["subject"])
            place = f"{row['site']}/" if "site" in row else ""
            stem = (
                f"{place}{name}/talk"
                if self.traits["layout"] == "folder each"
                else f"wav/{place}{name}"
            )
            files = self.record(stem, n)
            if self.traits["layout"] == "paths in table":
                self.rows += [row | {"wav": file} for file in files]
            else:
                self.rows.append(row)
        titles = list(self.rows[0])
        if self.traits["tables"] == "joined" and "site" not in titles:
            ages = {row["subject"]: row["age"] for row in self.rows}
            self.folder.table("meta/people.csv", "subject,age", ages.items())
            titles.remove("age")
        self.draw.shuffle(titles)
        mark = ";" if self.traits["tables"] == "semicolons" else ","
        cells = [[row[title] for title in titles] for row in self.rows]
        self.folder.table("study.csv", mark.join(titles), cells, mark)

    def row(self, n):
        ids = {
            "plain": {"subject": f"p{n:02}"},
            "numbers": {"subject": 300 + n},
            "uuid": {"subject": uuid.UUID(int=self.draw.getrandbits(128))},
            "repeat across sites": {"subject": 1 + n % 9, "site": ["north", "south"][n // 9]},
        }
        second = {
            "names": {"name": NAMES[n % len(NAMES)]},
            "row numbers": {"No": n + 1},
            "recording numbers": {"recording_no": 900 - n},
        }
        label = {
            "binary": {"depressed": n % 2},
            "words": {"diagnosis": ["HC", "MDD"][n % 2]},
            "score": {"PHQ9": n % 2 * 10 + n // 2},
        }
        extra = {
            "start": {"start": f"2024-03-{n + 1:02}"},
            "turns": {"turns": n + 3},
            "copy of label": {"Befund": "AB"[n % 2]},
        }
        row = ids[self.traits["ids"]] | second.get(self.traits["second id"], {}) | {"age": 30 + n}
        return row | label[self.traits["label"]] | extra.get(self.traits["extra column"], {})

    def record(self, stem, n):
        """Writes a person's recordings, the participant's last, and their turn files."""
        endings = {
            None: [""],
            "named": ["_doctor", "_patient"],
            "lettered": ["_A", "_B"],
            "mix and tracks": ["", "_host", "_guest"],
        }[self.traits["sides"]]
        turns = self.traits["turns"]
        end = round(OPENING + answer_seconds(n), 2)
        for ending in endings:
            self.folder.sound(
                f"{stem}{ending}.wav", end if turns else answer_seconds(n), 150 + 9 * n
            )
        own = stem + endings[-1]
        self.own_files.add(f"{own}.wav")
        line = "SPEAKER talk 1 {} {} <NA> <NA> {} <NA> <NA>\n"
        question, answer = (0, OPENING), (OPENING, round(answer_seconds(n), 2))
        if turns == "rttm":
            self.folder.put(
                f"{own}.rttm", line.format(*question, "INV") + line.format(*answer, "PAR")
            )
        elif turns == "table":
            rows = [(*question, "INV"), (OPENING, end, "PAR")]
            self.folder.table(f"{own}.csv", "start,end,speaker", rows)
        elif turns == "file per side":
            self.folder.put(f"{own}_left.rttm", line.format(*question, "Speaker"))
            self.folder.put(f"{own}_right.rttm", line.format(*answer, "Speaker"))
        elif turns == "unreadable":
            self.folder.put(f"{own}.docx")
        return [f"{stem}{ending}.wav" for ending in endings]

    def answer(self, key, question):
        """What the owner writes in place of ???, or None if nothing that is offered is right."""
        plain = {"threshold": 10, "positive": "MDD", "voice": "PAR", "outcomes": ["Befund"]}
        if key in plain:
            return plain[key]
        if key == "columns.speaker":
            return None if "more than one site" in question.text else "subject"
        if key == "path":
            return self.corrected(*question.choices)
        for choice, when in question.choices.items():
            example = when.partition("for such as ")[2]
            if example in self.own_files or example.endswith("_right.rttm"):
                return choice
        return None

    def corrected(self, name):
        """Leaves only the participant's files in the table that `init` asks about."""
        table = pd.read_csv(self.folder.path / name, dtype=str, sep=None, engine="python")
        table[table.isin(self.own_files).any(axis=1)].to_csv(self.folder.path / name, index=False)
        return name


def outcome(folder, seed):
    draw = random.Random(seed)
    study = Study(folder, {name: draw.choice(kinds) for name, kinds in TRAITS.items()}, draw)
    study.write()
    questions = folder.init().questions
    grid = yaml.safe_load((folder.path / "grid.yaml").read_text())
    (options,) = grid["corpora"].values()
    for key, question in questions.items():
        section, _, entry = key.rpartition(".")
        answer = study.answer(key, question)
        if answer is None:
            assert invoke("check", folder.path / "grid.yaml").exit_code == 2
            return study.traits, f"open: {key}"
        (options[section] if section else options)[entry] = answer
    grid |= {"backbones": ["acoustic"], "folds": 3}
    (folder.path / "grid.yaml").write_text(yaml.safe_dump(grid))
    places = ["--store", folder.path.parent / "store", "--out", folder.path.parent / "run"]
    result = invoke("check", folder.path / "grid.yaml", "--json", *places)
    assert result.exit_code == 0, (study.traits, result.stderr)

    (corpus,) = json.loads(result.stdout)["corpora"].values()
    read = []
    for example in folder.read_answered("grid.yaml").examples:
        (turn,) = example.turns
        file = turn.audio.path.removeprefix(f"{folder.path}/")
        assert file in study.own_files, study.traits
        assert turn.start == (OPENING if study.traits["turns"] else 0), study.traits
        read.append((example.attributes["age"], example.label))
    assert sorted(read) == [(30 + n, n % 2) for n in PEOPLE], study.traits
    assert len(corpus["speakers"]) == len(PEOPLE), study.traits
    seconds = 3600 * sum(amounts["hours"] for amounts in corpus["classes"].values())
    assert seconds == pytest.approx(sum(map(answer_seconds, PEOPLE)), abs=0.05), study.traits
    return study.traits, "right"


@pytest.mark.parametrize("seed", range(24))
def test_a_study_is_read_rightly_or_a_question_stays_open(folder, seed):
    traits, result = outcome(folder, seed)
    # Only ids that repeat, and turn files that cannot be read, leave the owner without an answer.
    if traits["ids"] == "repeat across sites":
        assert result == "open: columns.speaker", traits
    else:
        assert result == ("open: turns" if traits["turns"] == "unreadable" else "right"), traits
