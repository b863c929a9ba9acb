"""Failed launches, as Ray's own two launchers log them when a stand-in cloud refuses."""

import logging
from queue import Queue
from unittest.mock import MagicMock

import pytest
from ray.autoscaler._private.node_launcher import BaseNodeLauncher
from ray.autoscaler.node_launch_exception import NodeLaunchException
from ray.autoscaler.v2.instance_manager.node_provider import NodeProviderAdapter

from depool_ray.cluster.launches import failures_in

QUOTA = NodeLaunchException("VcpuLimitExceeded", "Your limit is 0. Ask for more.", None)


def launch_with_v1(cloud):
    launcher = MagicMock(provider=cloud, index=0)
    launcher.log = lambda statement: BaseNodeLauncher.log(launcher, statement)
    config = {"cluster_name": "c", "auth": {}, "available_node_types": {}}
    config["available_node_types"]["gpu.large"] = {"node_config": {}, "resources": {}}
    BaseNodeLauncher._launch_node(launcher, config, 2, "gpu.large")


def launch_with_v2(cloud):
    adapter = MagicMock(_v1_provider=cloud, _errors_queue=Queue())
    config = adapter._config_reader.get_cached_autoscaling_config()
    config.get_cloud_node_config.return_value = config.get_config.return_value = {}
    NodeProviderAdapter._launch_nodes_by_type(adapter, "gpu.large", 2, "request")


@pytest.mark.parametrize("launch", [launch_with_v1, launch_with_v2])
def test_the_clouds_reason_is_found_in_the_autoscalers_log(launch, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("ray"), "handlers", [caplog.handler])
    monkeypatch.setattr(logging.getLogger("ray"), "propagate", False)
    caplog.set_level(logging.INFO, "ray")
    cloud = MagicMock()
    launch(cloud)
    assert failures_in(caplog.text) == []

    cloud.create_node_with_resources_and_labels.side_effect = QUOTA
    launch(cloud)
    ((node_type, reason),) = failures_in(caplog.text)
    assert node_type == "gpu.large"
    assert reason.endswith(f"({QUOTA.category}): {QUOTA.description}")
