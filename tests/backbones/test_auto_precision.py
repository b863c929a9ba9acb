from depool_ray.plan.expand import settled_precision
from depool_ray.store.features import FeatureStore
from depool_ray.store.runs import RunFolder


def test_auto_keeps_the_precision_of_the_run_or_of_the_stored_features(study, checkpoints):
    store, run = FeatureStore.at(study.store), RunFolder.at(study.out)
    assert settled_precision(study.plan(), store, run) == "fp32"  # mfcc has no other
    plan = (
        study.set(backbones=[checkpoints("bert")], heads=["b"])
        .set(training={"finetune": False, "epochs": 1})
        .plan()
    )
    assert settled_precision(plan, store, run) is None
    study.set(precision="bf16").run_serially()
    assert settled_precision(plan, store, None) == "bf16"
    store.prune([], everything=True)
    assert settled_precision(plan, store, None) is None
    assert settled_precision(plan, store, run) == "bf16"
