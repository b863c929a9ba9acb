import argparse
import platform

import torch

from benchmarks import extraction, scheduling, training

parser = argparse.ArgumentParser(
    prog="python -m benchmarks", description="Time depool-ray against plain PyTorch."
)
# Extraction goes first: `training` changes the allocator's settings, for both of its sides.
STAGES = {
    "model": lambda: extraction.model_alone(options.device, options.precision, options.rounds),
    "extraction": lambda: extraction.through_ray(options.device, options.precision),
    "training": lambda: training.compare(options.device, options.epochs, options.rounds),
    "scaling": lambda: training.scaling(options.device, options.rounds),
    "scheduling": lambda: scheduling.overhead(options.trials),
    "memory": scheduling.memory,
}
parser.add_argument(
    "stages",
    nargs="*",
    metavar="STAGE",
    help=f"of {', '.join(STAGES)}; extraction, scheduling and memory use Ray",
)
parser.add_argument("--device", default="cpu")
parser.add_argument("--precision", default="fp32", choices=["fp32", "tf32", "bf16"])
parser.add_argument("--epochs", type=int, default=8)
parser.add_argument("--rounds", type=int, default=2)
parser.add_argument("--trials", type=int, default=5000)
options = parser.parse_args()
if unknown := set(options.stages) - set(STAGES):
    parser.error(f"unknown stage: {', '.join(unknown)}")

hardware = (
    platform.machine() if options.device == "cpu" else torch.cuda.get_device_name(options.device)
)
print(f"{hardware}, {extraction.CORES} cores, torch {torch.__version__}")
for stage in options.stages or STAGES:
    print(f"\n== {stage}", flush=True)
    STAGES[stage]()
