"""Whether torch can use a machine's GPU, and how much memory a cluster's cards have."""

import re
from pathlib import Path

import yaml

CPU_INSTEAD = (
    "To do without GPUs, run with --set resources.extract.gpus=0 --set resources.trial.gpus=0"
)
# The bytes that a program gets of each card, by the family of AWS instances that has it. With
# error correction on, that is less than the card is sold as.
AWS_CARDS = {
    "g4dn": 15.6e9,
    "g5": 23.6e9,
    "g6": 23.6e9,
    "gr6": 23.6e9,
    "g6e": 47.6e9,
    "p4d": 42.2e9,
    "p4de": 85e9,
    "p5": 85e9,
    "p5e": 150e9,
    "p5en": 150e9,
}


def why_card_is_unusable() -> str | None:
    """Say why torch cannot compute on this machine's GPU, if it cannot. It takes no GPU memory."""
    import torch

    if not torch.version.cuda:
        return f"torch {torch.__version__} is built without CUDA"
    if not torch.cuda.is_available():
        return (
            f"torch {torch.__version__} cannot use the GPU, whose driver must support CUDA "
            f"{torch.version.cuda} (see `nvidia-smi`)"
        )
    major, minor = torch.cuda.get_device_capability()
    built_for = re.findall(r"_(\d+)", " ".join(torch.cuda.get_arch_list()))
    oldest = min(map(int, built_for), default=0)
    if 10 * major + minor < oldest:
        return (
            f"torch {torch.__version__} needs a card of compute capability {oldest / 10:.1f} or "
            f"more, and the {torch.cuda.get_device_name()} has {major}.{minor}"
        )
    return None


def cards_in(cluster_file: Path) -> dict[str, float]:
    """Return the bytes of a card of each known instance type in a file for `ray up`."""
    try:
        node_types = yaml.safe_load(cluster_file.read_bytes())["available_node_types"].values()
        names = [str(node_type["node_config"].get("InstanceType")) for node_type in node_types]
    except (OSError, yaml.YAMLError, LookupError, TypeError, AttributeError):
        return {}  # there is none, or it is for something else
    families = {name: name.partition(".")[0] for name in names}
    return {name: AWS_CARDS[family] for name, family in families.items() if family in AWS_CARDS}
