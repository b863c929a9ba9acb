"""What `precision: auto` and `bf16` come to for each backbone, and how long that holds."""

from types import SimpleNamespace

import numpy as np
import pytest
import ray
import yaml

import depool_ray
from depool_ray import pipeline
from depool_ray.backbones import sensitivity
from depool_ray.backbones.extraction import extract_into, load_extractor
from depool_ray.backbones.spec import FP32, IMPRECISE, UNTRIED, Arithmetic, model_key
from depool_ray.cluster import precision as deciding
from depool_ray.cluster.sizing import Capacity, Growth, Node, Request
from depool_ray.errors import BadInput
from depool_ray.grid.load import load_grid
from depool_ray.plan.describe import run_info, stored_plan
from depool_ray.plan.precision import remember, remembered, settled_arithmetic, undecided
from depool_ray.plan.stored import read_plan, write_plan
from depool_ray.plan.trials import in_arithmetic
from depool_ray.store.features import FeatureStore
from depool_ray.store.runs import RunFolder

MIXED = Arithmetic("bf16", (2,))


def places(study):
    return FeatureStore.at(study.store), RunFolder.at(study.out)


def models(plan):
    return [model_key(backbone.encoders[0]) for backbone in plan.models.backbones]


def samples(plan):
    extractions = plan.extractions.values()
    return [deciding.Sample(one.spec, list(one.sources.values())[:2]) for one in extractions]


def remember_all(plan, chosen, store):
    for (model, arithmetic), sample in zip(chosen.items(), samples(plan), strict=True):
        remember(model, arithmetic, sample.sources, store)


def pretend_processor(monkeypatch, *capabilities):
    flags = f"flags\t: fpu {' '.join(capabilities)}\n"
    monkeypatch.setattr(
        deciding, "CPU_INFO", SimpleNamespace(exists=lambda: True, read_text=lambda: flags)
    )


@pytest.fixture
def two(study, checkpoints):
    backbones = [checkpoints("wavlm"), checkpoints("hubert")]
    del study.keys["precision"]
    return study.set(backbones=backbones, heads=["linear"], training={})


@pytest.fixture
def laptop(monkeypatch):
    """A private Ray without a GPU, on which no task may start."""
    capacity = Capacity([Node(2)], [], Growth.NONE)
    monkeypatch.setattr(deciding, "cluster_capacity", lambda: capacity)
    monkeypatch.setattr(deciding, "size_workers", lambda *_: pytest.fail("a task was sized"))


@pytest.mark.parametrize("began_in", ["bf16", "fp32"])
def test_a_run_with_one_precision_for_all_keeps_its_keys(study, checkpoints, began_in):
    study.set(backbones=[checkpoints("wavlm")], heads=["linear"], training={}, precision=began_in)
    study.run_serially()
    store, run = places(study)
    keys = read_plan(run).trial_keys()
    for precision in ("auto", began_in):
        plan = study.set(precision=precision).plan()
        for known_run in (None, run):
            settled = settled_arithmetic(plan, store, known_run)
            assert not undecided(plan, settled)
            assert stored_plan(in_arithmetic(plan, settled)).trial_keys() == keys
    store.prune([], everything=True)
    plan = study.set(precision="auto").plan()
    assert not settled_arithmetic(plan, store, None)
    assert list(settled_arithmetic(plan, store, run).values()) == [Arithmetic(began_in)]


def test_each_backbone_keeps_its_own_arithmetic_in_the_run_and_in_the_store(two):
    store, run = places(two)
    plan = two.plan()
    chosen = dict(zip(models(plan), [MIXED, IMPRECISE], strict=True))
    decided = in_arithmetic(plan, chosen)
    mixed, plain = decided.extractions
    assert (mixed in plan.extractions, plain in plan.extractions) == (False, True)

    write_plan(run, stored_plan(decided))
    assert settled_arithmetic(plan, store, run) == chosen
    remember_all(plan, chosen, store)
    assert not settled_arithmetic(plan, store, None)
    assert pipeline.plan_offline(load_grid(two.path), store).arithmetic == chosen
    for one in decided.extractions.values():
        list(extract_into(store, load_extractor(one.spec), list(one.sources.values())))
    for precision in ("auto", "bf16"):
        assert settled_arithmetic(two.set(precision=precision).plan(), store, None) == chosen


def test_features_begun_in_fp32_are_finished_in_it_unless_bf16_is_further_on(two):
    store, _ = places(two)
    plan = two.plan()
    first, _ = models(plan)
    remember_all(plan, dict.fromkeys(models(plan), MIXED), store)

    def settled_after(arithmetic, examples):
        one, _ = in_arithmetic(plan, {first: arithmetic}).extractions.values()
        list(extract_into(store, load_extractor(one.spec), list(one.sources.values())[:examples]))
        return settled_arithmetic(plan, store, None)

    assert settled_after(FP32, 2) == {first: FP32}
    assert settled_after(MIXED, 3) == {}  # the device decides
    assert settled_after(FP32, 4) == {first: FP32}
    assert not settled_arithmetic(two.set(precision="bf16").plan(), store, None)


@pytest.mark.parametrize("name", ["wavlm", "whisper", "bert"])
def test_a_run_made_in_fp32_needs_no_work_under_the_default(study, checkpoints, monkeypatch, name):
    study.set(backbones=[checkpoints(name)], heads=["linear"], training={})
    if name == "wavlm":
        study.set(degrade=["phone"])
    keys = study.run_serially().stored_plan.trial_keys()
    del study.keys["precision"]
    pretend_processor(monkeypatch, "avx512_bf16")
    monkeypatch.setattr(ray, "init", lambda *_, **__: pytest.fail("Ray was started"))
    source, (store, run) = load_grid(study.set().path), places(study)
    assert pipeline.extract(source, store).extracted == 0
    store.prune([], everything=True)
    assert stored_plan(pipeline.plan_offline(source, store, run)).trial_keys() == keys


def test_a_search_holds_for_its_corpus_as_that_changes_and_for_no_other(two, laptop, monkeypatch):
    store, _ = places(two)
    plan = two.plan()
    chosen = dict(zip(models(plan), [MIXED, IMPRECISE], strict=True))
    remember_all(plan, chosen, store)
    del two.rows[0]
    two.save_manifest()
    plan = two.plan()
    pretend_processor(monkeypatch, "avx512_bf16")
    assert deciding.choose_arithmetic(undecided(plan), plan, store) == chosen
    del two.rows[0]  # now none of those that were tried is left
    two.save_manifest()
    assert not remembered(two.plan(), store)


def test_a_processor_without_bf16_gets_the_keys_of_fp32_with_no_task(two, laptop, monkeypatch):
    store, _ = places(two)
    plan = two.plan()
    remember_all(plan, dict.fromkeys(models(plan), MIXED), store)  # by another machine
    pretend_processor(monkeypatch, "avx2", "avx512_f")
    chosen = deciding.choose_arithmetic(undecided(plan), plan, store)
    assert list(chosen.values()) == [FP32, FP32]
    in_fp32 = stored_plan(two.set(precision="fp32").plan())
    assert stored_plan(in_arithmetic(plan, chosen)).trials == in_fp32.trials


def test_a_backbone_that_could_not_be_tried_is_tried_again(two):
    store, run = places(two)
    plan = two.plan()
    first, second = models(plan)
    write_plan(run, stored_plan(in_arithmetic(plan, {first: MIXED, second: UNTRIED})))
    assert list(undecided(plan, settled_arithmetic(plan, store, run))) == [second]


@pytest.mark.parametrize(
    ("capability", "precision"),
    [("avx512_f", "fp32"), ("avx512_bf16", "bf16"), ("amx_bf16", "bf16")],
)
def test_auto_takes_bf16_on_a_worker_that_has_it(two, monkeypatch, capability, precision):
    pretend_processor(monkeypatch, capability)
    found = deciding.try_on_this_node(samples(two.plan()), Request(1), only_if_fast=True)
    assert [one.arithmetic.precision for one in found] == [precision] * 2


def test_one_backbones_failure_leaves_the_others_in_bf16(two, checkpoints, monkeypatch):
    names = [checkpoints(name) for name in ("wavlm", "hubert", "wav2vec2", "bert")]
    plan = two.set(backbones=names).plan()
    real = sensitivity.try_bf16

    def try_bf16(spec, sources, device):
        if spec.encoder.family == "hubert":
            raise OSError("the disk is away")
        allowed = 0 if spec.encoder.family == "wavlm" else 1
        monkeypatch.setattr(sensitivity, "ALLOWED_ERROR_OF_FEW", allowed)
        return real(spec, sources, device)

    monkeypatch.setattr(sensitivity, "try_bf16", try_bf16)
    found = deciding.try_on_this_node(samples(plan), Request(1), only_if_fast=False)
    passed = Arithmetic("bf16", ())
    assert [one.arithmetic for one in found] == [IMPRECISE, UNTRIED, passed, passed]


def test_examples_are_tried_from_all_over_the_corpus():
    assert deciding.spread_over(list(range(100)), 4) == [0, 25, 50, 75]
    assert deciding.spread_over([0, 1], 4) == [0, 1]


def test_a_grid_without_networks_starts_no_ray_to_decide(study, monkeypatch):
    study.set(backbones=["acoustic", "tfidf"], heads=["linear"], training={}).run_serially()
    monkeypatch.setattr(ray, "init", lambda *_, **__: pytest.fail("Ray was started"))
    monkeypatch.setattr(deciding, "computes_in_bf16", lambda _: pytest.fail("torch was asked"))
    store, run = places(study.set(precision="auto"))
    _, summary = pipeline.run_grid(load_grid(study.path), store, run, report=False)
    assert summary.extracted == 0


def test_the_choice_reaches_predict_the_methods_and_an_export(two, tmp_path, monkeypatch):
    plan = two.plan()
    chosen = dict(zip(models(plan), [MIXED, IMPRECISE], strict=True))
    decided = in_arithmetic(plan, chosen)
    monkeypatch.setattr(two, "plan", lambda: decided)
    two.run_serially().folder.write_info(run_info(decided, []))

    loaded = []
    monkeypatch.setattr(
        "depool_ray.prediction.scoring.load_extractor",
        lambda spec, device: loaded.append(spec) or load_extractor(spec, device),
    )
    name = plan.models.backbones[0].name
    depool_ray.predict(two.out, [two.folder / two.rows[0]["audio"]], backbone=name)
    assert [spec.key for spec in loaded] == [next(iter(decided.extractions))]

    public = tmp_path / "public"
    depool_ray.export(two.out, public)
    assert str(MIXED) in (public / "report.html").read_text()
    grid = yaml.safe_load((public / "grid.yaml").read_text())
    two.set(precision=grid["precision"], fp32_stages=grid["fp32_stages"])
    elsewhere = pipeline.plan_offline(load_grid(two.path), FeatureStore.at(tmp_path / "empty"))
    assert stored_plan(elsewhere).trials == stored_plan(decided).trials


@pytest.mark.parametrize("name", ["wavlm", "whisper", "bert"])
def test_an_extractor_keeps_its_specs_stages_in_fp32(study, checkpoints, name):
    study.set(backbones=[checkpoints(name)], heads=["linear"], training={})
    ((spec, sources, _),) = samples(study.plan())

    def features(arithmetic):
        (result,) = load_extractor(spec.computed_in(arithmetic)).extract(sources[:1])
        return result.features

    stages = (0, 1) if name == "bert" else (0, 1, 2)
    exact = features(FP32)
    assert np.allclose(features(Arithmetic("bf16", stages)), exact, atol=1e-5)
    assert not np.allclose(features(Arithmetic("bf16", stages[:-1])), exact, atol=1e-5)
    with pytest.raises(BadInput):
        features(Arithmetic("bf16", (len(stages),)))


def test_pinned_stages_that_do_nothing_are_reported(two):
    store, _ = places(two)
    pinned = {models(two.plan())[0]: [2]}
    for precision, stages, idle in [
        ("bf16", pinned, 0),
        ("bf16", {"f00": []}, 1),
        ("fp32", pinned, 1),
    ]:
        plan = two.set(precision=precision, fp32_stages=stages).plan()
        before = len(plan.cohorts[0].problems)
        pipeline.note_doubtful_settings(plan, store, online=False)
        assert len(plan.cohorts[0].problems) - before == idle
