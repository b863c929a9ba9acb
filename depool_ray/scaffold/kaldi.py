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
SPHERE_CHANNEL = re.compile(r"sph2pipe .*-c ([12]) ")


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
        raise BadInput(f"{folder.root}: wav.scp names no audio file that is here.")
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
    scp = files.pop("wav.scp", {})
    recordings = _recordings(folder, path, scp)
    commands = [entry for entry in scp.values() if entry.endswith("|")]
    if commands and not draft.doubts:
        draft.doubts.append(
            f"Commands in wav.scp, such as `{commands[0]}`, are never run, so it names the files "
            "that they read. That is wrong if they change more than a file's format or rate."
        )
    lost = [name for name, cells in recordings.items() if not cells["audio"]]
    if lost:
        draft.assume(f"{some(lost, 3)} in wav.scp can be left out, since the file is not here.")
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


def _recordings(folder: Folder, path: str, scp: dict[str, str]) -> dict[str, dict[str, str]]:
    """Return each recording's `audio` cell and, where its command picks one, its `channel`."""
    recordings = {}
    for name, entry in scp.items():
        words = re.findall(r"[^\s'\"]+", entry) if entry.endswith("|") else [entry]
        written = next((word for word in words if suffix_of(word) in AUDIO_SUFFIXES), entry)
        # Paths start at the recipe's folder, which lies somewhere above the data directory.
        found = (folder.file_for(written, start) for start in (path, "", "..", "../.."))
        recordings[name] = {"audio": next(filter(None, found), "")}
        if channel := SPHERE_CHANNEL.search(entry):
            recordings[name]["channel"] = str(int(channel[1]) - 1)
    return recordings
