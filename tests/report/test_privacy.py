"""Private cells are planted in random studies, and every exported byte is searched for them."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

import depool_ray
from depool_ray.plan.describe import run_info
from tests.tiny import Study

SPEAKERS = 60
DESIGNS = {
    "severity": {},
    "matched": {"match": ["sex"]},
    "held out": {"hold_out": "day"},
    "visits": {"columns": {"visit": "visit"}},
}


@pytest.fixture(autouse=True)
def figures_as_their_text(monkeypatch):
    """No search finds a word among pixels, so each figure's file holds the text that it draws."""

    def export(draw, caveats, suffixes):
        text = "".join(one.get_text() for one in draw().findobj(Text)).replace("\n", " ")
        return dict.fromkeys(suffixes, bytes(24) + text.encode())

    monkeypatch.setattr("depool_ray.report.figures.canvas.export", export)


class Planter:
    """Makes cells that occur nowhere else, and remembers them."""

    def __init__(self, random):
        self.random, self.cells = random, []

    def words(self, count):
        letters = self.random.choice(list("bdfgklmnprstvz"), (count, 9))
        return self._noted(["".join(row) for row in letters])

    def dates(self, count):
        days = np.sort(self.random.choice(20_000, count, replace=False))
        return self._noted(list(np.datetime_as_string(np.datetime64("1940-01-01") + days)))

    def numbers(self, count):
        return self._noted(list(map(str, np.sort(self.random.integers(10**7, 10**8, count)))))

    def _noted(self, cells):
        self.cells += cells
        return cells


def planted_table(plant, design):
    """The speakers are in order of their scores, and so are most cells: they are confounds."""
    random, order = plant.random, np.arange(SPEAKERS)
    is_ill = order >= SPEAKERS // 2
    table = pd.DataFrame({"speaker": plant.words(SPEAKERS), "sex": np.tile(["fem", "masc"], 30)})
    table["label"] = np.where(is_ill, "depressed", "healthy")
    table.loc[random.choice(range(3, 30), 2, replace=False), "label"] = plant.words(1)[0]
    if design in ("severity", "visits"):
        table["label"] = order // 3 + random.integers(3, size=SPEAKERS)

    for number, make in enumerate([plant.dates, plant.numbers, plant.words]):
        sharing = random.integers(1, 5)
        table[f"column {number}"] = np.repeat(make(SPEAKERS), sharing)[:SPEAKERS]
    table["day"] = np.repeat(plant.dates(6), 10)[np.roll(order, 5)]
    table["patient's contact"] = random.choice(table["speaker"][10:13], SPEAKERS)
    table["ward"] = np.where(order % 4 < 2, "Northside", "Southside")
    table.loc[random.choice(SPEAKERS, 3, replace=False), "ward"] = plant.words(1)[0]
    table["text"] = "we talked " + random.choice(["today", "often"], SPEAKERS).astype(object)
    if design not in ("severity", "visits"):
        hospice = random.choice(order[is_ill], 9, replace=False)
        table.loc[hospice, "ward"] = plant.words(1)[0]
        table.loc[hospice, "text"] += " near " + plant.words(1)[0]
        # These two are never analysed, so only the name of their class holds their label.
        table.loc[[1, 2], ["label", "text"]] = [plant.words(1)[0], ""]
    table.loc[0, "sex"] = plant.words(1)[0]
    if design == "visits":
        later = table.assign(label=table["label"] + 1, text=table["text"] + " again")
        days = plant.dates(2)
        table = pd.concat([table.assign(visit=days[0]), later.assign(visit=days[1])])
    return table


@pytest.mark.parametrize(("seed", "design"), list(enumerate(DESIGNS)))
def test_no_planted_cell_is_exported(tmp_path, seed, design):
    plant = Planter(np.random.default_rng(seed))
    table = planted_table(plant, design)
    study = Study(tmp_path, speakers=0)
    table.to_csv(tmp_path / "manifest.csv", index=False)
    options = {
        "categorical": ["column 2"],
        "missing": [table["sex"].iloc[0]],
        "keep": {"ward": sorted(set(table["ward"])), "column 1": f">= {table['column 1'].min()}"},
    }
    if design in ("severity", "visits"):
        study.set(task="severity")
    else:
        options["positive"] = sorted(set(table["label"]) - {"depressed"})
    options |= DESIGNS[design]
    study.set_corpus(**options).set(backbones=["tfidf"], heads=["linear"], folds=5, training={})
    study.run_serially().folder.write_info(run_info(study.plan(), []))

    exported = depool_ray.export(study.out, tmp_path / "public")
    files = {name: (tmp_path / "public" / name).read_bytes() for name in exported.files}
    shown = [(cell, name) for cell in plant.cells for name in files if cell.encode() in files[name]]
    assert shown == []
    assert b",confound," in files["summary/findings.csv"]
    assert b"Northside" in files["summary/cohort.csv"]
    if "positive" in options:
        assert "“healthy or other” from “depressed”" in files["report.html"].decode()
    assert b"often" in files["summary/effects.png"]
