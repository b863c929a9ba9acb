"""Kaldi data directories: wav.scp, utt2spk, segments and the spk2* and utt2* files."""

import posixpath
import re

from depool_ray.errors import BadInput, some
from depool_ray.importers.files import AUDIO_SUFFIXES, read_text
from depool_ray.scaffold.draft import Draft
from depool_ray.scaffold.folder import Folder, suffix_of
from depool_ray.scaffold.joins import with_other_tables
from depool_ray.scaffold.links import Link
from depool_ray.scaffold.sheets import Sheet

OUR_TITLES = ["speaker", "audio", "start", "end", "channel", "text"]
BOOKKEEPING = "dur|num_frames|num_samples|uniq|warp"
DATA_FILE = re.compile(rf"wav\.scp|segments|text|(?:spk|utt)2(?!(?:{BOOKKEEPING})$)\w+")
FFMPEG_OPTION = r" -(?:(?:v|loglevel|f|ar|acodec|c:a) \w+|ac 1|nostdin|hide_banner|y|vn)"
# The commands that are known to give the audio of FILE unchanged, but for its format and rate.
CONVERSIONS = [
    r"cat FILE",
    r"flac(?: -[cds]+| --(?:decode|stdout|silent))* FILE",
    r"sph2pipe(?: -f \w+| -p| -c (?P<channel>[12]))* FILE",
    r"sox(?: -t \w+| -[RDqV]\d?)* FILE(?: -[trbe] ?[\w-]+| -c ?1| -[RDLBq])* -"
    r"(?: rate(?: -\w)? \d+k?| channels 1| remix -| dither)*",
    rf"ffmpeg(?:{FFMPEG_OPTION})* -i FILE(?:{FFMPEG_OPTION})* (?:-|pipe:1?)",
    r"opusdec(?: --force-wav| --quiet| --rate \d+)* FILE -",
    r"mpg123(?: -q| -m| -r \d+)* -w - FILE",
]
CONVERSION = re.compile(rf"(?:\S*/)?(?:{'|'.join(CONVERSIONS)})")


def table_of_kaldi(draft: Draft, folder: Folder, sheets: list[Sheet]) -> Link:
    """Return one table for all the data directories in the folder."""
    utterances: dict[tuple[str, ...], dict[str, str]] = {}
    for path in sorted({posixpath.dirname(file) for file in folder.named("wav.scp")}):
        for row in _utterances(draft, folder, path):
            # Recipes keep copies of a directory, split for parallel jobs.
            key = tuple(row.get(title, "") for title in OUR_TITLES)
            utterances[key] = utterances.get(key, {}) | row
    rows = list(utterances.values())
    if not any(row["audio"] for row in rows):
        raise BadInput(
            f"{folder.root}: each entry of wav.scp names no audio file that is here, or is a "
            "command that may change the audio. Commands are never run: write their output to "
            "files, and name those in wav.scp."
        )
    titles = list(dict.fromkeys(title for row in rows for title in row))
    sheet = with_other_tables(folder, Sheet(titles, rows, folder.named("wav.scp")), [], sheets)
    files = [[row["audio"]] if row["audio"] else [] for row in rows]
    return Link(sheet, ["audio"], files, holds_paths=True)


def _utterances(draft: Draft, folder: Folder, path: str) -> list[dict[str, str]]:
    """Return a row for each utterance of one data directory."""
    files = _read_directory(folder, path)
    speakers = files.pop("utt2spk", {})
    for speaker, utterances in files.pop("spk2utt", {}).items():
        speakers.update(dict.fromkeys(utterances.split(), speaker))
    # Where the speakers are unknown, recipes make each utterance its own.
    has_speakers = any(utterance != speaker for utterance, speaker in speakers.items())
    recordings = _recordings(draft, folder, path, files.pop("wav.scp", {}))
    rows = []
    for utterance, segment in (files.pop("segments", {}) or {n: n for n in recordings}).items():
        recording, *times = segment.split() or [""]
        speaker = speakers.get(utterance, utterance)
        row = {"speaker": speaker} if has_speakers else {}
        row |= recordings.get(recording, {"audio": ""})
        row |= dict(zip(("start", "end"), times, strict=False))
        for name, entries in files.items():
            owner = speaker if name.startswith("spk2") else utterance
            row.setdefault(name.split("2", 1)[-1], entries.get(owner, ""))
        rows.append(row)
    return rows


def _read_directory(folder: Folder, path: str) -> dict[str, dict[str, str]]:
    """Return the lines of each of a data directory's files, by their first word."""
    files = {}
    for file in folder.files:
        directory, name = posixpath.split(file)
        if directory == path and DATA_FILE.fullmatch(name):
            folder.use([file], "tables")
            lines = [
                line.split(maxsplit=1) for line in read_text(folder.location / file).splitlines()
            ]
            files[name] = {words[0]: "".join(words[1:]).strip() for words in lines if words}
    return files


def _recordings(
    draft: Draft, folder: Folder, path: str, scp: dict[str, str]
) -> dict[str, dict[str, str]]:
    """Return each recording's `audio` cell and, where its command picks one, its `channel`."""
    recordings = {}
    for name, entry in scp.items():
        written, channel = _converted_file(entry[:-1]) if entry.endswith("|") else (entry, None)
        # Paths start at the recipe's folder, which lies somewhere above the data directory.
        found = (folder.file_for(written, start) for start in (path, "", "..", "../..") if written)
        recordings[name] = {"audio": next(filter(None, found), "")}
        if channel:
            recordings[name]["channel"] = str(int(channel) - 1)
    lost = [name for name, cells in recordings.items() if not cells["audio"]]
    if lost:
        draft.assume(
            f"{some(lost, 3)} in {posixpath.join(path, 'wav.scp')} can be left out: the file is "
            "not here, or a command, which is never run, may change the audio."
        )
    return recordings


def _converted_file(command: str) -> tuple[str | None, str | None]:
    """Return the file that a command only converts and its channel, or None if it does more."""
    words = [word.strip("'\"") for word in re.findall(r"\"[^\"]*\"|'[^']*'|\S+", command)]
    files = [word for word in words if suffix_of(word) in AUDIO_SUFFIXES]
    plain = CONVERSION.fullmatch(" ".join("FILE" if word in files else word for word in words))
    return (files[0], plain["channel"]) if plain and files else (None, None)
