"""Dividing extraction into blocks, so that the models that hear a recording hear it together."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from depool_ray.backbones.spec import Extraction, Source
from depool_ray.cluster.extractor import Block
from depool_ray.cluster.sizing import Request, memory_for

# A CPU's block is a few batches of clips. The last are smaller, so that workers end together.
MOST_CPU_UNITS = 32
FEWEST_CPU_UNITS = 4
CPU_BLOCKS_AHEAD = 4
# A card stands idle at the start of each block, until its first clips are decoded.
MOST_GPU_UNITS = 32_768
GPU_BLOCKS_PER_WORKER = 2


def into_blocks(extractions: list[Extraction], request: Request) -> Iterator[Block]:
    """Divide the work among workers of this size. The longest examples go first."""
    for models in _held_together(extractions, request):
        examples = sorted(_by_example(models), key=_units, reverse=True)
        left = sum(map(_units, examples))
        gpu_units = min(MOST_GPU_UNITS, left / request.workers / GPU_BLOCKS_PER_WORKER)
        block: dict[str, Extraction] = {}
        room = 0.0
        for example in examples:
            if not block:
                block = {model.key: Extraction(model.spec) for model in models}
                cpu_units = min(MOST_CPU_UNITS, left / request.workers / CPU_BLOCKS_AHEAD)
                room = gpu_units if request.gpus else max(FEWEST_CPU_UNITS, cpu_units)
            for source in example:
                block[source.ref.model].sources[source.ref] = source
            left -= _units(example)
            room -= _units(example)
            if room <= 0 or not left:
                yield list(block.values())
                block = {}


def _held_together(extractions: list[Extraction], request: Request) -> list[list[Extraction]]:
    """Group the models that hear audio, as far as a worker can hold them. A card takes one."""
    groups: list[list[Extraction]] = []
    for extraction in extractions:
        for group in groups:
            encoders = [one.encoder for one in (*group, extraction)]
            networks = sum(encoder.is_neural for encoder in encoders)
            fit = networks < 2 or (not request.gpus and memory_for(encoders) <= request.memory)
            if fit and all(encoder.reads == "audio" for encoder in encoders):
                group.append(extraction)
                break
        else:
            groups.append([extraction])
    return groups


def _by_example(extractions: list[Extraction]) -> list[list[Source]]:
    """Gather each model's source of an example. They are known by the recordings they share."""
    first_recording: dict[str, str] = {}
    examples = defaultdict(list)
    for extraction in extractions:
        seen: Counter[str] = Counter()  # one recording may hold several examples
        for source in extraction.sources.values():
            digests = [span.digest for span in source.spans] or [source.ref.source]
            known = [first_recording[digest] for digest in digests if digest in first_recording]
            name = (known or digests)[0]
            first_recording |= dict.fromkeys(digests, name)
            seen[name] += 1
            examples[name, seen[name]].append(source)
    return list(examples.values())


def _units(example: list[Source]) -> int:
    return example[0].units
