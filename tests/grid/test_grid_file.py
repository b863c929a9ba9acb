import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from depool_ray import BadInput, Grid
from depool_ray.grid.load import load_grid
from depool_ray.training.trial import resolve_recipe
from tests.tiny import invoke

GRIDS = sorted((Path(__file__).parents[2] / "grids").glob("*.yaml"))
BASE = "corpora:\n  c: {format: manifest, path: m.csv}\nbackbones: [mfcc]\nheads: [mean]\n"


def load(tmp_path, text, *overrides):
    (tmp_path / "study.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_grid(tmp_path / "study.yaml", overrides).grid


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BASE + "seedz: [1]", "seedz: unknown key. Did you mean 'seeds'?"),
        (BASE + "training: {epoch: 3}", "training.epoch: unknown key. Did you mean 'epochs'?"),
        (
            BASE + "conditions: {a: {standardise: true}}",
            "conditions.a.standardise: unknown key. Did you mean 'standardize'?",
        ),
        (BASE + "resources: {trial: {gpu: 1}}", "Did you mean 'gpus'?"),
        (BASE + "protocol: papr", "protocol: 'papr' is not known. Did you mean 'paper'?"),
        (BASE + "training: {layers: unifrom}", "Did you mean 'uniform'?"),
        (BASE + "seeds: [1, 1]", "seeds: '1' is listed twice"),
        (BASE + "folds: 0", "or equal to 1"),
        (BASE + "heads: [netvlad]", "line 5: not valid YAML: 'heads' is given twice"),
        (BASE.replace("path", "pth"), "corpora.c.pth: unknown key. Did you mean 'path'?"),
        (BASE.replace("manifest", "edaic"), "Did you mean 'e-daic'?"),
        (
            BASE.replace("[mean]", "[{name: a, clas: mean}]"),
            "heads.0.clas: unknown key. Did you mean 'class'?",
        ),
        (BASE.replace("heads: [mean]", ""), "heads: this key is required"),
        (BASE.replace("  c:", "\tc:"), "line 2: not valid YAML"),
        ("", "needs the keys corpora, backbones and heads"),
        (BASE + "a: &a [*a]", "nested"),
    ],
)
def test_a_mistake_names_its_key_and_the_fix(tmp_path, text, message):
    with pytest.raises(BadInput) as raised:
        load(tmp_path, text)
    assert message in str(raised.value)
    assert len(raised.value.causes) == 1


def test_a_grid_as_people_type_it_equals_a_clean_one(tmp_path):
    clean = load(
        tmp_path,
        BASE + "conditions: {A: {}}\ntraining: {shuffle_clips: true, learning_rate: 0.001}",
    )
    typed = "Corpora:\r\n  c: {Format: Manifest, path: m.csv}\r\nbackbones: mfcc\r\nheads: mean\r\n"
    typed += "seeds: 0\r\nresources:\r\nconditions:\r\n  A:\r\n"
    typed += "training: {shuffle-clips: yes, learning_rate: 1e-3}"
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        assert load(tmp_path, typed.encode(encoding)).model_dump() == clean.model_dump()


@pytest.mark.parametrize("key", ["args", "Args"])
def test_a_bare_yes_or_no_among_a_classs_arguments_is_a_switch(tmp_path, key):
    head = "[{name: no, class: mean, args: {norm: no, each: [On, OFF], language: 'no', on: 0036}}]"
    (spec,) = load(tmp_path, BASE.replace("[mean]", head.replace("args", key))).heads
    assert spec.name == "no"
    assert spec.args == {"norm": False, "each": [True, False], "language": "no", "on": "0036"}


def test_ids_and_labels_stay_as_typed(tmp_path):
    corpus = load(
        tmp_path, BASE.replace("m.csv", "m.csv, speakers: [0036, 12, no], positive: yes")
    ).corpora["c"]
    assert (corpus.speakers, corpus.positive) == (["0036", "12", "no"], ["yes"])


def test_set_reaches_any_key_and_its_paths_start_in_the_working_folder(tmp_path):
    grid = load(
        tmp_path,
        BASE,
        "training.epochs=3",
        "seeds=4,5",
        "corpora.c.path=a: b.csv",
        "heads=[netvlad]",
    )
    assert (grid.training.epochs, grid.seeds, grid.heads) == (3, [4, 5], ["netvlad"])
    assert grid.corpora["c"].path == str(Path.cwd() / "a: b.csv")
    with pytest.raises(BadInput, match="Did you mean 'c'"):
        load(tmp_path, BASE, "corpora.cc.path=x")


def test_unset_options_take_the_defaults_of_each_kind(tmp_path):
    grid = load(tmp_path, BASE + "training: {batch_size: 4}\nconditions: {a: {standardize: true}}")
    speech, text = (
        resolve_recipe(k, "validation", grid.training, grid.conditions["a"])
        for k in ("speech", "text")
    )
    assert (speech.epochs, speech.learning_rate, speech.batch_size, speech.standardize) == (
        40,
        1e-3,
        4,
        True,
    )
    assert (text.epochs, text.learning_rate, text.batch_size, text.finetune) == (10, 2e-5, 4, True)


@pytest.mark.parametrize("path", GRIDS, ids=lambda path: path.stem)
def test_shipped_grids_load_fit_the_json_schema_and_survive_a_round_trip(path):
    schema, content = json.loads(invoke("schema").stdout), yaml.safe_load(path.read_text())
    jsonschema.validate(content, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(content | {"seedz": [1]}, schema)
    assert load_grid(Grid(**content)).grid == load_grid(path).grid
