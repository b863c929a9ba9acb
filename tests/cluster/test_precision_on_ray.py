"""Deciding the precision on a real Ray."""

import pytest
import torch

from depool_ray.plan.stored import read_plan
from depool_ray.store.runs import RunFolder
from tests.cluster.harness import autoscaling_cluster


@pytest.mark.slow
def test_a_node_that_starts_slowly_is_waited_for(study, checkpoints):
    study.set(backbones=[checkpoints("wavlm")], heads=["linear"], training={}, precision="auto")
    with autoscaling_cluster(study.folder) as (address, env, _):
        impatient = env | {"DEPOOL_RAY_PATIENCE": "0.01", "CUDA_VISIBLE_DEVICES": ""}
        log = study.finish(study.start("--address", address, command="extract", env=impatient))
    # Only the node itself can have said that its GPU is not a real one.
    assert f"could not be tried: torch {torch.__version__}" in " ".join(log.split())


def test_bf16_is_tried_once_and_recorded(study, checkpoints):
    study.set(backbones=[checkpoints("wavlm")], heads=["linear"], training={}, precision="bf16")
    assert "Precision of" in study.finish(study.start("--no-report"))
    plan = read_plan(RunFolder.at(study.out))
    (arithmetic,) = plan.arithmetic.values()
    assert (arithmetic.precision, arithmetic.fp32_stages is None) == ("bf16", False)
    assert "Precision of" not in study.finish(study.start("--no-report"))
    assert read_plan(RunFolder.at(study.out)) == plan
