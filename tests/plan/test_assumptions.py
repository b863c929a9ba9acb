"""`ignore`, `categorical` and `symptoms`, from the grid to the stored plan."""

import pytest

from depool_ray import BadInput
from depool_ray.plan.describe import run_info, stored_plan
from depool_ray.plan.stored import read_plan
from depool_ray.store.runs import RunFolder
from depool_ray.store.sealed import write_record
from depool_ray.study.table import Assumptions
from tests.plan.test_designs import add_second_site


@pytest.fixture
def clinic(study):
    for number, row in enumerate(study.rows):
        row["Rater No"] = 999 if number == 0 else number
        row |= {"Ward": f"ward {number}", "On_Medication": number % 3, "Gender": "FM"[number < 6]}
    study.save_manifest()
    return study


def test_columns_are_stored_under_their_keys_and_groups_keep_every_cell(clinic):
    before = stored_plan(clinic.set_corpus(ignore="ward").plan())
    assert before.corpora["clinic"].examples[0].attributes.keys() == {"on_medication", "gender"}
    clinic.set_corpus(
        categorical=["rater_no", "WARD"],
        symptoms="on medication, Amount_of_speech",
        ignore="gender",
    )
    after = stored_plan(clinic.plan())
    assert after.corpora["clinic"].assumptions == Assumptions(
        ignored=("gender",),
        categorical=("rater no", "ward"),
        symptoms=("on_medication", "amount of speech"),
    )
    first = {"rater no": 999, "ward": "ward 0", "on_medication": 0}
    assert after.corpora["clinic"].examples[0].attributes == first
    assert after.trial_keys() == before.trial_keys()


@pytest.mark.parametrize("option", ["ignore", "categorical", "outcomes", "symptoms"])
def test_an_unknown_column_is_refused_with_the_nearest(clinic, option):
    with pytest.raises(BadInput, match=r"(?i)mean 'gender'"):
        clinic.set_corpus(**{option: ["gendr"]}).plan()


def test_another_format_takes_the_same_options_and_keeps_its_audio(study):
    made = {"format": "synthetic", "speakers": 10, "seconds": 4}
    before = stored_plan(study.set(corpora={"made": made}).plan())
    made |= {"ignore": ["Gender"], "categorical": ["age"], "symptoms": ["loudness"]}
    after = stored_plan(study.set(corpora={"made": made}).plan())
    corpus = after.corpora["made"]
    assert corpus.assumptions == Assumptions(
        ignored=("gender",), categorical=("age",), symptoms=("loudness",)
    )
    assert corpus.examples[0].attributes.keys() == {"age"}
    assert after.trial_keys() == before.trial_keys()
    assert len(list(study.store.glob("*/synthetic/*"))) == 1


def test_a_transfer_and_a_run_of_format_2_know_what_was_ignored(clinic):
    clinic.set_corpus(ignore=["Gender"], symptoms=["loudness"], categorical=["ward"])
    plan = add_second_site(clinic).plan()
    stored = stored_plan(plan)
    assert stored.corpora["clinic->b"].assumptions == Assumptions(ignored=("gender",))

    content = stored.model_dump(mode="json") | {"format": 2}
    for corpus in content["corpora"].values():
        del corpus["assumptions"]
    run = RunFolder.at(clinic.out)
    write_record(run.location / "plan.json", content)
    run.write_info(run_info(plan, []))
    ignored = {name: one.assumptions.ignored for name, one in read_plan(run).corpora.items()}
    assert ignored == {"clinic": ("gender",), "b": (), "clinic->b": ("gender",)}
