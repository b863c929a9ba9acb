"""One heard confound, however a table writes it, is a rival. Otherwise the grid is refused."""

import numpy as np
import pandas as pd
import pytest

from depool_ray.analysis.verdict import judge
from depool_ray.errors import BadInput
from depool_ray.plan.describe import stored_plan
from depool_ray.study.table import ColumnRole
from tests.plan.test_settling_confounds import TableStudy

SPEAKERS = 48
TITLES = [
    *("site", "location", "phq_mode", "PHQ9", "diagnosis", "score", "Group", "notes", "name"),
    *("file", "recording", "visit", "duration", "voice", "turns", "date", "words", "id", "x"),
    *("amount of speech", "folder 1", "Standort", "\u5730\u70b9"),
]
WRITINGS = [
    *("words", "long words", "two codes", "sites", "interviewers", "quantity", "thousands"),
    *("days", "batches", "times", "mark", "file names", "notes", "units"),
]
PATTERNS = ["constant", "one slip", "shares", "first row only"]
PLACES = ["manifest", "joined table", "numbered ids"]


def written(writing, is_on, speaker, draw):
    """One cell, as a table may say that the circumstance held or did not."""
    # Every other one of the numbered groups has it, so that no trend over them shows it.
    numbered = 2 * draw.integers(4) + is_on
    day = pd.Timestamp("2023-01-01")
    return {
        "words": ["campus", "Ward"][is_on],
        "long words": "recorded in the usual way, " * 4 + ["at home", "on the ward"][is_on],
        "two codes": [1, 99][is_on],
        "sites": 1 + numbered,
        "interviewers": 101 + 3 * numbered,
        "quantity": round(draw.normal(10 + 10 * is_on), 2),
        "thousands": f"{draw.integers(700, 900) + 1000 * is_on:,}",
        "days": (day + pd.Timedelta(days=draw.integers(60) + 400 * is_on)).strftime("%d/%m/%Y"),
        "batches": str((day + pd.Timedelta(weeks=numbered)).date()),
        "times": f"{9 + 7 * is_on}:{draw.integers(60):02}",
        "mark": ["", "x"][is_on],
        "file names": f"{['campus', 'ward'][is_on]}/{speaker}_{draw.integers(999)}.txt",
        "notes": f"{['at home', 'on the ward'][is_on]}, spoke of {draw.integers(10**6)}",
        "units": f"{draw.normal(10 + 10 * is_on):.2f} cm",
    }[writing]


def planted(folder, seed):
    """A study whose features hear only the circumstance, its title, and each one's share of it."""
    draw = np.random.default_rng(seed)
    writing, pattern = WRITINGS[seed % len(WRITINGS)], PATTERNS[seed // len(WRITINGS) % 4]
    title, place, blank = (
        str(draw.choice(TITLES)),
        draw.choice(PLACES),
        draw.choice(["", "NA", "?"]),
    )
    takes = 1 if place == "joined table" else 6
    rows, heard = [], {}
    for number in range(SPEAKERS):
        speaker, label = f"p{number:02}", number % 2
        is_on = [int(take < 1 + 4 * label) if pattern == "shares" else label for take in range(6)]
        is_on = list(draw.permutation(is_on))[:takes] if takes > 1 else [label]
        cell_of = {one: written(writing, one, speaker, draw) for one in (0, 1)}
        cells = [cell_of[one] for one in is_on]
        if pattern == "one slip" and number == 5:
            cells[-1] = cell_of[0]
        if pattern == "first row only":
            cells[1:] = [""] * (takes - 1)
        if draw.random() < 0.04:
            cells[draw.integers(takes)] = blank
        heard[speaker] = np.mean(is_on)
        for take, cell in enumerate(cells):
            name = f"{speaker}_{take}" if place == "numbered ids" else speaker
            rows.append({"speaker": name, "label": label, title: cell})

    table = pd.DataFrame(rows)
    study = TableStudy(folder, clinic=table.drop(columns=title) if takes == 1 else table)
    table[["speaker", title]].to_csv(folder / "more.csv", index=False)
    options = {"joined table": {"tables": ["more.csv"]}, "numbered ids": {"person": "{person}_*"}}
    heard = pd.Series(heard)
    features = draw.normal(size=(SPEAKERS, 6)) + 2 * heard.to_numpy()[:, None]
    features = pd.DataFrame(features, heard.index).add_prefix("band_")
    features.to_csv(folder / "own.csv", index_label="speaker")
    return study.design(**options.get(place, {})), title, heard


def explained(heard, columns):
    """The adjusted share of the variance that least squares on these columns explains."""
    columns = columns.reindex(heard.index)
    design = np.column_stack([np.ones(len(heard)), columns.fillna(0), columns.isna()]).astype(float)
    weights, _, rank, _ = np.linalg.lstsq(design, heard)
    return 1 - ((heard - design @ weights) ** 2).sum() / max(len(heard) - rank, 1e-9) / heard.var()


@pytest.mark.parametrize("seed", range(2 * len(WRITINGS) * len(PATTERNS)))
def test_the_rivals_hold_the_confound_or_the_grid_is_refused(tmp_path, seed):
    planted_in, title, heard = planted(tmp_path, seed)
    if WRITINGS[seed % len(WRITINGS)] in ("notes", "units"):
        with pytest.raises(BadInput, match=f"'{title}'.*`ignore: "):
            planted_in.plan()
        return
    study = stored_plan(planted_in.plan()).corpora["clinic"].study()
    readings = []
    for column in study.having(ColumnRole.RIVAL):
        readings.append(study.numbers(column.name))
        if study.may_be_names(column.name):
            readings.append(study.shares(column.name))
    assert max(explained(heard, columns) for columns in readings) > 0.75


def wins(study):
    return [one for one in judge(study.run_serially()).findings if one.kind == "win"]


@pytest.mark.parametrize("seed", [3, 10, 19, 21, 32, 35, 36, 38, 47, 49])
def test_the_confound_bars_a_win_unless_the_grid_ignores_it(tmp_path, seed):
    study, title, _ = planted(tmp_path, seed)
    assert not wins(study)
    study.keys["corpora"]["clinic"]["ignore"] = [title]
    assert wins(study.set())
