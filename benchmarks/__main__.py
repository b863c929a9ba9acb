"""`python -m benchmarks [STAGE ...]`. docs/performance.md explains the figures."""

import argparse
import platform

import torch

from benchmarks import (
    card,
    extraction,
    linear,
    precision,
    scheduling,
    training,
    whole_runs,
    yardsticks,
)

# Extraction goes first: `training` changes the allocator's settings, for both of its sides.
STAGES = {
    "model": lambda: extraction.model_alone(options.device, options.precision, options.rounds),
    "extraction": lambda: extraction.through_ray(
        options.device, options.precision, options.manifest
    ),
    "training": lambda: training.compare(options.device, options.epochs, options.rounds),
    "stacks": lambda: training.stacks(options.epochs),
    "scaling": lambda: training.scaling(options.device, options.rounds),
    "scheduling": lambda: scheduling.overhead(options.trials or 5000),
    "linear": lambda: linear.compare(options.trials or 1000),
    "cold": lambda: whole_runs.cold_runs(options.manifest, options.against, options.rounds),
    "speakers": lambda: whole_runs.more_speakers(options.manifest),
    "memory": scheduling.memory,
    "card": lambda: card.table(options.device, options.rounds),
    "full-grid": lambda: whole_runs.full_grid(options.device),
    "precision": lambda: precision.compare(
        options.manifest, options.encoder, options.device, options.rounds
    ),
    "yardsticks": lambda: yardsticks.compare(options.manifest, options.score, options.encoder),
}
ON_A_MANIFEST = ("precision", "yardsticks")
USUAL_STAGES = [stage for stage in STAGES if stage not in ("card", "full-grid", *ON_A_MANIFEST)]

parser = argparse.ArgumentParser(
    prog="python -m benchmarks", description="Time depool-ray against plain PyTorch."
)
parser.add_argument(
    "stages",
    nargs="*",
    metavar="STAGE",
    help=f"any of {', '.join(STAGES)}; by default all but the last four",
)
parser.add_argument("--device", default="cpu")
parser.add_argument("--precision", choices=["fp32", "tf32", "bf16"], help="by default, as `auto`")
parser.add_argument("--epochs", type=int, default=8)
parser.add_argument("--rounds", type=int, default=2)
parser.add_argument("--trials", type=int, help="for scheduling (5,000) and linear (1,000)")
parser.add_argument("--manifest", help="for extraction, precision, yardsticks, cold and speakers")
parser.add_argument("--against", help="for cold: a checkout of another version, to time too")
parser.add_argument("--score", help="for yardsticks: a column to estimate, in place of the label")
parser.add_argument(
    "--encoder",
    help="a hub id: for precision the backbone, for yardsticks a text encoder to compare too",
)
options = parser.parse_args()
for stage in ON_A_MANIFEST:
    if stage in options.stages and not options.manifest:
        parser.error(f"{stage} needs a manifest: make bench BENCH={stage} MANIFEST=manifest.csv")
unknown = set(options.stages) - set(STAGES)
if unknown:
    parser.error(f"unknown stage: {', '.join(unknown)}")
if options.device == "cpu":
    hardware = platform.machine()
elif torch.cuda.is_available():
    hardware = torch.cuda.get_device_name(options.device)
else:
    parser.error("torch finds no GPU on this machine. Use --device cpu.")

print(f"{hardware}, {extraction.CORES} cores, torch {torch.__version__}")
for stage in options.stages or USUAL_STAGES:
    print(f"\n== {stage}", flush=True)
    STAGES[stage]()
