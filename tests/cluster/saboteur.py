"""A backbone and a head that log each piece of work, and misbehave at a chosen one.

Files in the `control` folder steer them, so that a grid has the same keys with and without faults.
"""

import os
import signal
import sys
import time
from pathlib import Path

import torch


def reach(control, stage, poisoned=False):
    ray, control = sys.modules.get("ray"), Path(control)
    if not (ray and ray.is_initialized() and ray.get_runtime_context().get_actor_id()):
        return
    context, log = ray.get_runtime_context(), control / f"{stage}.log"
    with log.open("a") as file:
        print(context.get_node_id(), context.get_assigned_resources().get("GPU", 0), file=file)
    if poisoned:
        os.kill(os.getpid(), signal.SIGKILL)
    if (control / f"{stage}.broken-card").exists():
        raise torch.AcceleratorError("CUDA error: no kernel image is available")
    # Where asked, wait for a worker on a second node, so that both are sure to take part.
    wait_while(
        lambda: (control / "two-nodes").exists() and len(set(log.read_text().splitlines())) < 2
    )
    if len(log.read_text().splitlines()) >= 4:
        try:
            (control / f"{stage}.hold").rename(control / f"{stage}.claimed")
        except FileNotFoundError:
            return
        (control / "pid").write_text(str(os.getpid()))
        held = (control / "pid").rename(control / f"{stage}.held")
        wait_while(held.exists)


def wait_while(condition):
    deadline = time.monotonic() + 600
    while condition() and time.monotonic() < deadline:
        time.sleep(0.1)


class Encoder(torch.nn.Module):
    def __init__(self, control):
        super().__init__()
        self.control = control

    def forward(self, clips):
        reach(self.control, "extract", poisoned=not clips.any(1).all())
        return clips[:, :4096].unflatten(1, (2, 2048)).flip(2).cumsum(2)[..., ::32] / 50


class Pool(torch.nn.Module):
    def __init__(self, control, deadly_seed=None):
        super().__init__()
        reach(control, "train", poisoned=torch.initial_seed() == deadly_seed)

    def forward(self, z, mask):
        return (z * mask[..., None]).sum(1)
