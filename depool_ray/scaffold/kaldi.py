"""Kaldi data directories: wav.scp, utt2spk, segments and the spk2* and utt2* files."""

import posixpath
import re

from depool_ray.errors import BadInput, some
from depool_ray.importers.files import AUDIO_SUFFIXES, read_text
from depool_ray.scaffold.draft import Draft
from depool_ray.scaffold.folder import Folder, suffix_of
from depool_ray.scaffold.links import Link
from depool_ray.scaffold.sheets import Sheet

BOOKKEEPING = "dur|num_frames|num_samples|uniq|warp|utt"
DATA_FILE = re.compile(rf"wav\.scp|segments|text|(?:spk|utt)2(?!(?:{BOOKKEEPING})$)\w+")
SPHERE_CHANNEL = re.compile(r"sph2pipe .*-c ([12]) ")


def table_of_kaldi(draft: Draft) -> Link | None:
    """Return one table for all the data directories in the folder, if it has any."""
    lists = [file for file in draft.folder.files if posixpath.basename(file) == "wav.scp"]
    if not lists:
        return None
    utterances: dict[tuple[str | None, ...], dict[str, str]] = {}
    for file in lists:
        for row in _utterances(draft, posixpath.dirname(file)):
            # Recipes keep copies of a directory, split for parallel jobs.
            key = tuple(map(row.get, ["speaker", "audio", "start", "end", "channel"]))
            utterances[key] = utterances.get(key, {}) | row
    rows = list(utterances.values())
    if not any(row["audio"] for row in rows):
        raise BadInput(f"{draft.folder.root}: wav.scp names no audio file that is here.")
    titles = dict.fromkeys(title for row in rows for title in row)
    sheet = Sheet({title: [row.get(title, "") for row in rows] for title in titles}, lists)
    return Link(sheet, ["audio"], [[row["audio"]] if row["audio"] else [] for row in rows], True)


def _utterances(draft: Draft, path: str) -> list[dict[str, str]]:
    """Return a row for each utterance of one data directory."""
    files = _read_directory(draft.folder, path)
    speakers, scp = files.pop("utt2spk", {}), files.pop("wav.scp")
    # Where the speakers are unknown, recipes make each utterance its own.
    has_speakers = any(utterance != speaker for utterance, speaker in speakers.items())
    recordings = {name: _recording(draft, path, entry) for name, entry in scp.items()}
    if lost := [name for name, cells in recordings.items() if not cells["audio"]]:
        draft.assume(f"{some(lost, 3)} in wav.scp can be left out, since the file is not here.")
    rows = []
    for utterance, segment in (files.pop("segments", {}) or {n: n for n in scp}).items():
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
            text = read_text(folder.location / file)
            lines = [line.split(maxsplit=1) for line in text.splitlines()]
            files[name] = {words[0]: "".join(words[1:]).strip() for words in lines if words}
    return files


def _recording(draft: Draft, path: str, entry: str) -> dict[str, str]:
    """Return the `audio` cell of an entry in wav.scp and, if its command picks one, `channel`."""
    words = re.findall(r"[^\s'\"]+", entry) if entry.endswith("|") else [entry]
    if entry.endswith("|") and not draft.doubts:
        draft.doubts.append(
            f"Commands in wav.scp, such as `{entry}`, are never run, so it names the files that "
            "they read. That is wrong if they change more than a file's format or rate."
        )
    written = next((word for word in words if suffix_of(word) in AUDIO_SUFFIXES), entry)
    # Paths start at the recipe's folder, which lies somewhere above the data directory.
    found = (draft.folder.file_for(written, start) for start in (path, "", "..", "../.."))
    cells = {"audio": next(filter(None, found), "")}
    if channel := SPHERE_CHANNEL.search(entry):
        cells["channel"] = str(int(channel[1]) - 1)
    return cells
