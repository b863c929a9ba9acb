from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from depool_ray import BadInput
from depool_ray.backbones.registry import Backbone, Encoder
from depool_ray.cluster.connect import ALWAYS, PRIVATE_ENVIRONMENT, environment
from depool_ray.cluster.sizing import GB, Capacity, Node
from depool_ray.grid.schema import StageResources
from depool_ray.heads.registry import Head
from depool_ray.training.recipe import FINE_TUNED_TEXT, Recipe
from depool_ray.training.trial import Inputs, Split, Trial

XLS_R = Encoder("xls-r-1b", "wav2vec2", "hub/id", "rev", 49, 1280)
BERT = Encoder("bert", "text", "hub/id", "rev", 13, 768)
UNSET = StageResources()
LAPTOP = Capacity([Node(8, 0, 20 * GB)], [], private=True)
EMPTY_CLUSTER = Capacity([Node(0, 0, 8 * GB)], [Node(16, 1, 60 * GB)], private=False)


def trial(size=0, encoders=(XLS_R,)):
    return Trial(
        Inputs(Backbone("b", encoders), (), size=size), Split((), ()), Head("mean"), Recipe(), 0
    )


def test_a_large_model_gets_fewer_copies_with_more_threads():
    small, large = (LAPTOP.for_extraction(encoder, UNSET) for encoder in (BERT, XLS_R))
    assert (small.cpus, small.workers, large.cpus, large.workers) == (1, 8, 4, 2)
    assert not LAPTOP.has_room_for_both(large, LAPTOP.for_trial(trial(), UNSET))
    assert LAPTOP.has_room_for_both(replace(large, workers=1), LAPTOP.for_trial(trial(), UNSET))


def test_gpus_are_asked_of_a_cluster_that_has_none_yet_in_shares_that_fit_the_features():
    assert EMPTY_CLUSTER.for_extraction(XLS_R, UNSET).gpus == 1
    assert EMPTY_CLUSTER.for_extraction(Encoder("mfcc", "mfcc"), UNSET).gpus == 0
    assert [EMPTY_CLUSTER.for_trial(trial(size * GB), UNSET).gpus for size in (1, 7, 18, 90)] == [
        0.25,
        0.5,
        1,
        1,
    ]
    assert EMPTY_CLUSTER.for_trial(trial(), StageResources(max_workers=3)).workers == 3


def test_fine_tuning_asks_for_memory_by_its_encoders():
    one, three = (
        LAPTOP.for_trial(replace(trial(encoders=(BERT,) * n), recipe=FINE_TUNED_TEXT), UNSET)
        for n in (1, 3)
    )
    assert three.memory > 3 * 110e6 * 16 > one.memory  # weights, gradients and Adam's two moments
    assert (one.workers, three.workers) == (4, 1)


@pytest.mark.parametrize("wishes", [{"gpus": 1}, {"cpus": 9}, {"memory_gb": 64}], ids=str)
def test_what_the_machine_can_never_supply_is_refused(wishes):
    with pytest.raises(BadInput, match=r"resources\.trial asks for .* this machine has 8 CPU"):
        LAPTOP.for_trial(trial(), StageResources(**wishes))


def test_cluster_yaml_passes_rays_validation_and_opens_nothing():
    with environment(ALWAYS | PRIVATE_ENVIRONMENT):
        from ray.autoscaler._private.util import prepare_config, validate_config

    config = prepare_config(
        yaml.safe_load((Path(__file__).parents[2] / "cluster.yaml").read_text())
    )
    validate_config(config)
    commands = [
        command for key, listed in config.items() if key.endswith("_commands") for command in listed
    ]
    assert not [command for command in commands if "0.0.0.0" in command or "ray-wheels" in command]
    assert config["auth_mode"] == "token"
    head, gpu = config["available_node_types"].values()
    assert (head["resources"], gpu["min_workers"]) == ({"CPU": 0}, 0)
