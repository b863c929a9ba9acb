"""A cloud for Ray's autoscaler, whose nodes are processes on this machine.

Files in the folder that CONTROL names steer it, and its workers log their stacks there.
"""

import os
import time
from pathlib import Path

import ray
from ray.autoscaler._private.fake_multi_node.node_provider import FakeMultiNodeProvider
from ray.autoscaler.node_launch_exception import NodeLaunchException

CONTROL = "TEST_CLOUD_CONTROL"
QUOTA = "VcpuLimitExceeded"


class Cloud(FakeMultiNodeProvider):
    """Refuses launches while `no-quota` exists, and holds up its Nth node while `slow-N` does."""

    def create_node_with_resources_and_labels(self, node_config, tags, count, resources, labels):
        control = Path(os.environ[CONTROL])
        if (control / "no-quota").exists():
            raise NodeLaunchException(QUOTA, f"Your limit is 0. Request id {time.time()}.", None)
        for _ in range(count):
            wait_while((control / f"slow-{self._next_node_id + 1}").exists)
            super().create_node_with_resources_and_labels(node_config, tags, 1, resources, labels)


def stack_as_on_a_gpu():
    """Make a worker's CPU train every head in stacks as large as a card's, and log each.

    The first stack waits for one on a second node, so that both are sure to take part.
    """
    if os.environ.get("RAY_NODE_TYPE_NAME") != "gpu":
        return
    from depool_ray.training.stacks import estimator

    estimator.CPU_HEADS = tuple(estimator.POOLINGS)
    estimator.MOST_ON_CPU = estimator.MOST_ON_GPU
    fit_stack = estimator.StackingEstimator._fit_stack
    control = Path(os.environ[CONTROL])

    def fit_logged_stack(self, trials, features, bank):
        with (control / "stacks").open("a") as log:
            print(ray.get_runtime_context().get_node_id(), len(trials), file=log)
        wait_while(lambda: len({node for node, _ in logged_stacks(control)}) < 2)
        return fit_stack(self, trials, features, bank)

    estimator.StackingEstimator._fit_stack = fit_logged_stack


def logged_stacks(control):
    """The node and the number of trials of each stack that has begun."""
    log = control / "stacks"
    lines = log.read_text().splitlines() if log.exists() else []
    return [(node, int(size)) for node, size in map(str.split, lines)]


def wait_while(condition):
    deadline = time.monotonic() + 1800
    while condition() and time.monotonic() < deadline:
        time.sleep(0.2)
