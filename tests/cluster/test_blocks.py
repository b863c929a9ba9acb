"""What a worker decodes, and how often. It runs in this process, with a stand-in for Ray."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import xxhash

from depool_ray.audio import held, readers, speech_detector
from depool_ray.audio.decode import read_pieces
from depool_ray.audio.windows import Span, uncut
from depool_ray.backbones.extraction import load_extractor
from depool_ray.backbones.spec import merged
from depool_ray.cluster.blocks import into_blocks
from depool_ray.cluster.extractor import Extractor
from depool_ray.cluster.sizing import GB, Request
from depool_ray.store.location import Location
from tests.tiny import voice

ROOMY = Request(1, memory=8 * GB, workers=2)


@pytest.fixture
def decodes(monkeypatch):
    """How often libsndfile has been asked for each file's samples."""

    def counted(reader, first, frames):
        counts[reader.file.name] += 1
        return read(reader, first, frames)

    counts, read = Counter(), readers.SndfileReader.read
    monkeypatch.setattr(readers.SndfileReader, "read", counted)
    return counts


@pytest.fixture
def extractions(study, checkpoints):
    """Two networks, MFCCs, two yardsticks, a control and the screen. Each speaker has two files."""
    for row in list(study.rows):
        audio = row["audio"].replace(".wav", "-b.flac")
        soundfile.write(study.folder / audio, voice(100 + int(row["speaker"]), 3.33), 16_000)
        study.rows.append(row | {"audio": audio})
    study.save_manifest()
    backbones = [checkpoints("wavlm"), checkpoints("hubert"), "mfcc", "acoustic", "timing"]
    study.set(backbones=backbones, heads=["linear"], controls=["silence", "other-voice"])
    return merged([*study.work().extractions, *study.plan().awaited])


def extract(context, extractions, request=ROOMY):
    worker = Extractor(context, request)
    reports = [one for block in into_blocks(extractions, request) for one in worker.run(block)]
    assert sum(len(report.stored) for report in reports) == 12 * len(extractions)


def test_each_recording_is_decoded_once_for_all_and_gives_what_each_would_alone(
    study, context, extractions, decodes
):
    assert len(extractions) == 7
    extract(context, extractions)
    assert list(decodes.values()) == [1] * 24
    assert len(list(study.store.rglob("measurements/*/*.json"))) == 12
    for extraction in extractions:
        for alone in load_extractor(extraction.spec).extract([*extraction.sources.values()]):
            stored = context.store.read(alone.source.ref)
            np.testing.assert_allclose(stored, alone.features, rtol=1e-5, atol=1e-5)


def test_a_network_that_does_not_fit_beside_another_decodes_again(context, extractions, decodes):
    extract(context, extractions, replace(ROOMY, memory=int(1.3 * GB)))
    assert list(decodes.values()) == [2] * 24


def test_the_detector_hears_no_samples_twice(context, extractions, monkeypatch):
    def counted(blocks):
        blocks = list(blocks)
        passes[xxhash.xxh3_64_hexdigest(np.concatenate(blocks).tobytes())] += 1
        return probabilities(blocks)

    passes, probabilities = Counter(), speech_detector.speech_probabilities
    monkeypatch.setattr(speech_detector, "speech_probabilities", counted)
    monkeypatch.setattr(speech_detector, "_heard", {})
    extract(context, [one for one in extractions if one.encoder.name in ("timing", "voice-prints")])
    assert list(passes.values()) == [1] * 24
    extract(context, [one for one in extractions if one.encoder.name == "silence"])
    assert set(passes.values()) == {1}


@pytest.mark.parametrize(
    ("name", "subtype", "room", "reads"),
    [("a.flac", None, 10**6, 1), ("a.flac", None, 1000, 2), ("a.ogg", "OPUS", 10**6, 2)],
)
def test_turns_have_the_same_samples_whether_or_not_they_are_held(
    tmp_path, monkeypatch, decodes, name, subtype, room, reads
):
    soundfile.write(tmp_path / name, voice(0, 6, rate=48_000), 48_000, subtype)
    audio = Location.parse(tmp_path / name)
    turns = uncut(Span(audio, "digest", 48_000, first, 50_000) for first in (140_001, 777))
    monkeypatch.setattr(held, "MOST_SAMPLES", room)
    with held.decoding_once(turns):
        pieces = list(read_pieces(turns))
    assert decodes.total() == reads
    for piece, plain in zip(pieces, read_pieces(turns), strict=True):
        np.testing.assert_array_equal(piece.samples, plain.samples)


def test_blocks_shrink_towards_the_end_and_hold_each_example_once(study):
    (extraction,) = study.work().extractions
    first = next(iter(extraction.sources.values()))  # of one clip
    # All lie in one recording, which must not make them one block.
    refs = [first.ref._replace(source=str(number)) for number in range(1000)]
    many = replace(extraction, sources={ref: replace(first, ref=ref) for ref in refs})
    blocks = [list(part.sources) for (part,) in into_blocks([many], ROOMY)]
    assert [ref for block in blocks for ref in block] == refs
    assert (len(blocks[0]), len(blocks[-2])) == (32, 4)
