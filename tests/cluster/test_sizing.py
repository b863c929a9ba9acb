from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config

from depool_ray.backbones.registry import Backbone, Encoder
from depool_ray.cluster import nodes
from depool_ray.cluster.nodes import as_node, launchable_nodes
from depool_ray.cluster.sizing import GB, Capacity, Growth, Node, NoSuchNode
from depool_ray.grid.schema import HeadSpec, Resources, StageResources
from depool_ray.heads.registry import Head
from depool_ray.store.location import Location
from depool_ray.training.trial import FINE_TUNED_TEXT, Inputs, Recipe, Split, Trial

XLS_R = Encoder("xls-r-1b", "wav2vec2", "hub/id", "rev", 49, 1280)
BERT = Encoder("bert", "text", "hub/id", "rev", 13, 768)
UNSET = StageResources()
LAPTOP = Capacity([Node(8, 0, 20 * GB)], [], Growth.NONE)
EMPTY_CLUSTER = Capacity([Node(4, 0, 8 * GB)], [Node(16, 1), Node(96, 4)], Growth.AUTOSCALED)


def trial(encoders=(XLS_R,), head="mean"):
    head = Head.resolve(HeadSpec.model_validate({"name": head}), Location.parse("."))
    return Trial(Inputs(Backbone("b", encoders), ()), Split((), ()), head, Recipe(), 0)


def test_a_large_model_gets_fewer_copies_with_more_threads():
    small, large = (LAPTOP.for_extraction(encoder, UNSET) for encoder in (BERT, XLS_R))
    assert (small.cpus, small.workers, large.cpus, large.workers) == (1, 8, 4, 2)
    assert not LAPTOP.has_room_for_both(large, LAPTOP.for_trial(trial(), UNSET))
    assert LAPTOP.has_room_for_both(replace(large, workers=1), LAPTOP.for_trial(trial(), UNSET))


def test_a_cluster_with_no_gpu_yet_is_asked_for_whole_cards_where_they_help():
    extraction = EMPTY_CLUSTER.for_extraction(XLS_R, UNSET)
    assert (extraction.gpus, extraction.cpus, extraction.memory) == (1, 16, 0)
    assert EMPTY_CLUSTER.for_extraction(Encoder("mfcc", "mfcc"), UNSET).gpus == 0
    assert EMPTY_CLUSTER.for_trial(trial(), UNSET).gpus == 1
    assert EMPTY_CLUSTER.for_trial(trial(head="linear"), UNSET).gpus == 0
    assert EMPTY_CLUSTER.for_trial(trial(), StageResources(max_workers=3)).workers == 3


@pytest.mark.parametrize("wishes", [{"cpus": 97}, {"memory_gb": 2}], ids=str)
def test_what_no_node_type_offers_is_refused(wishes):
    with pytest.raises(NoSuchNode, match=r"16 CPU, 1 GPU; 96 CPU, 4 GPU"):
        EMPTY_CLUSTER.for_trial(trial(), StageResources(**wishes))


@pytest.mark.parametrize(
    ("accelerator", "gpus"),
    [("A10G", 2), ("M60", 2), ("AMD-Instinct-MI210", 0), ("Intel-GPU-Max-1550", 0), ("M2-Pro", 0)],
)
def test_only_nvidia_cards_count_as_gpus(accelerator, gpus):
    assert as_node({"CPU": 8, "GPU": 2, f"accelerator_type:{accelerator}": 1}).gpus == gpus


def test_a_cluster_that_hides_its_node_types_never_settles_for_no_gpu_in_silence(
    monkeypatch, capsys
):
    monkeypatch.setattr(nodes, "cluster_capacity", lambda: Capacity([Node(4)], [], Growth.UNKNOWN))
    work = SimpleNamespace(extractions=[], trials=[trial()])
    nodes.size_workers(work, Resources())
    assert "--set resources.trial.gpus=1" in capsys.readouterr().err


def test_fine_tuning_asks_for_memory_by_its_encoders():
    one, three = (
        LAPTOP.for_trial(replace(trial(encoders=(BERT,) * n), recipe=FINE_TUNED_TEXT), UNSET)
        for n in (1, 3)
    )
    assert three.memory > 3 * 110e6 * 16 > one.memory  # weights, gradients and Adam's two moments
    assert (one.workers, three.workers) == (4, 1)


@pytest.mark.parametrize("wishes", [{"gpus": 1}, {"cpus": 9}, {"memory_gb": 64}], ids=str)
def test_what_the_machine_can_never_supply_is_refused(wishes):
    with pytest.raises(NoSuchNode, match=r"resources\.trial .* machine has 8 CPU"):
        LAPTOP.for_trial(trial(), StageResources(**wishes))


def test_cluster_yaml_passes_rays_validation_and_opens_nothing():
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
    # Where a node names no group, Ray makes one that opens SSH to everyone.
    for node in (head, gpu):
        assert node["node_config"]["SecurityGroupIds"] == ["sg-CHANGE-ME"]
    assert (head["resources"], gpu["min_workers"]) == ({"CPU": 0}, 0)
    assert launchable_nodes(config) == [Node(16, 1)] * 8


def test_no_more_workers_are_planned_than_the_autoscaler_can_supply():
    config = yaml.safe_load((Path(__file__).parents[2] / "cluster.yaml").read_text())
    shipped = Capacity([Node(0), Node(16, 1)], launchable_nodes(config), Growth.AUTOSCALED)
    trials, extraction = shipped.for_trial(trial(), UNSET), shipped.for_extraction(XLS_R, UNSET)
    assert (trials.workers, extraction.workers) == (8, 8)
    assert not shipped.has_room_for_both(extraction, trials)
    assert shipped.has_room_for_both(replace(extraction, workers=6), trials)
    assert replace(EMPTY_CLUSTER, most_launched=1).for_trial(trial(), UNSET).workers == 4


def test_a_machine_whose_driver_is_too_old_trains_on_all_its_cores(monkeypatch, capsys):
    machine = Capacity([Node(64, 1, 256 * GB)], [], Growth.NONE)
    monkeypatch.setattr(nodes, "cluster_capacity", lambda: machine)
    monkeypatch.setattr("torch.version.cuda", "13.0")
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr(nodes, "_own_gpus_work", nodes._own_gpus_work.__wrapped__)
    work = SimpleNamespace(extractions=[], trials=[trial()])
    (request,) = nodes.size_workers(work, Resources()).trials.values()
    assert (request.gpus, request.workers) == (0, 64)
    assert "CUDA 13.0" in capsys.readouterr().err
