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
BOOKKEEPING = re.compile(r"utt|spk|dur|num_frames|num_samples|uniq|warp")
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
        for row in _Directory(folder, path, draft).rows():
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


class _Directory:
    """One data directory."""

    def __init__(self, folder: Folder, path: str, draft: Draft) -> None:
        self.folder = folder
        self.path = path
        self.draft = draft
        self.speakers = self._entries("utt2spk")
        for speaker, utterances in self._entries("spk2utt").items():
            for utterance in utterances.split():
                self.speakers.setdefault(utterance, speaker)

    def rows(self) -> list[dict[str, str]]:
        """Return a row for each utterance."""
        recordings = self._recordings()
        segments = self._entries("segments") or {name: name for name in recordings}
        of_speakers, of_utterances = self._columns("spk2"), self._columns("utt2")
        if texts := self._entries("text"):
            of_utterances["text"] = texts

        # Where the speakers are unknown, recipes make each utterance its own.
        has_speakers = any(utterance != speaker for utterance, speaker in self.speakers.items())
        rows = []
        for utterance, segment in segments.items():
            recording, *times = segment.split() or [""]
            speaker = self.speakers.get(utterance, utterance)
            row = {"speaker": speaker} if has_speakers else {"utterance": utterance}
            row |= recordings.get(recording, {"audio": ""})
            row |= dict(zip(("start", "end"), times, strict=False))
            for title, cells in of_speakers.items():
                row[title] = cells.get(speaker, "")
            for title, cells in of_utterances.items():
                row[title] = cells.get(utterance, "")
            rows.append(row)
        return rows

    def _entries(self, name: str) -> dict[str, str]:
        """Return the lines of one of the directory's files, by their first word."""
        entries = {}
        for file in self.folder.named(name):
            if posixpath.dirname(file) == self.path:
                self.folder.use([file], "tables")
                for line in read_text(self.folder.location / file).splitlines():
                    key, *rest = line.split(maxsplit=1) or [""]
                    entries[key] = "".join(rest).strip()
        entries.pop("", None)
        return entries

    def _columns(self, prefix: str) -> dict[str, dict[str, str]]:
        columns = {}
        for file in self.folder.files:
            directory, name = posixpath.split(file)
            title = name.removeprefix(prefix)
            is_column = directory == self.path and name.startswith(prefix) and title.isidentifier()
            if is_column and not BOOKKEEPING.fullmatch(title) and title not in OUR_TITLES:
                columns[title] = self._entries(name)
        return columns

    def _recordings(self) -> dict[str, dict[str, str]]:
        """Return each recording's `audio` cell and, where its command picks one, its `channel`."""
        recordings = {}
        commands = 0
        for name, entry in self._entries("wav.scp").items():
            is_command = entry.endswith("|")
            written, channel = _converted_file(entry[:-1]) if is_command else (entry, None)
            file = self._file(written) if written else None
            recordings[name] = {"audio": file or ""}
            if channel:
                recordings[name]["channel"] = str(int(channel) - 1)
            commands += is_command and file is not None
        scp = posixpath.join(self.path, "wav.scp")
        if commands:
            self.draft.assume(
                f"{commands} commands in {scp} only convert the file that they name. They were "
                "not run: the files are read as they are."
            )
        lost = [name for name, cells in recordings.items() if not cells["audio"]]
        if lost:
            self.draft.assume(
                f"{some(lost, 3)} in {scp} can be left out. The file is not here, or the entry is "
                "a command that may change the audio, and commands are never run."
            )
        return recordings

    def _file(self, written: str) -> str | None:
        # Paths start at the recipe's folder, which lies somewhere above the data directory.
        for start in (self.path, "", "..", "../.."):
            file = self.folder.file_for(written, start)
            if file:
                return file
        return None


def _converted_file(command: str) -> tuple[str | None, str | None]:
    """Return the file that a command only converts and its channel, or None if it does more."""
    words = [word.strip("'\"") for word in re.findall(r"\"[^\"]*\"|'[^']*'|\S+", command)]
    files = [word for word in words if suffix_of(word) in AUDIO_SUFFIXES]
    plain = CONVERSION.fullmatch(" ".join("FILE" if word in files else word for word in words))
    return (files[0], plain["channel"]) if plain and files else (None, None)
