"""Kaldi data directories: wav.scp, utt2spk, segments and the spk2* and utt2* files."""

import posixpath
import re

from depool_ray.errors import BadInput, some
from depool_ray.importers.files import AUDIO_SUFFIXES, read_text
from depool_ray.scaffold.draft import Draft
from depool_ray.scaffold.folder import Folder, suffix_of
from depool_ray.scaffold.joins import with_other_tables
from depool_ray.scaffold.labels import set_label
from depool_ray.scaffold.people import ask_about_numbered_ids, ask_who_is_who, groupings
from depool_ray.scaffold.sheets import Sheet, read_sheets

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


def draft_kaldi(folder: Folder) -> Draft:
    """Return a draft with one derived table for all the data directories in the folder."""
    directories = sorted({posixpath.dirname(file) for file in folder.named("wav.scp")})
    draft = Draft(f"a Kaldi data directory in {some(name or '.' for name in directories)}")
    utterances: dict[tuple[str, ...], dict[str, str]] = {}
    has_speakers = False
    for path in directories:
        directory = _Directory(folder, path, draft)
        has_speakers = has_speakers or directory.has_speakers
        for row in directory.rows():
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
    titles: dict[str, None] = {}
    for row in rows:
        titles.update(dict.fromkeys(row))
    sheet = with_other_tables(folder, Sheet(list(titles), rows), [], read_sheets(folder))
    label = set_label(draft, sheet, OUR_TITLES)
    folder.use(sheet.files, "tables")
    folder.use(sheet.distinct("audio"), "recordings")
    draft.has_turns = "start" in titles or "channel" in titles
    draft.has_text = "text" in titles
    draft.account_for(sheet)

    speakers = sheet.distinct("speaker")
    if not has_speakers:
        ways = groupings([row["speaker"] for row in rows])
        ask_who_is_who(draft, folder, sheet, ways)
        return draft
    draft.use_table(folder.free_name("recordings"), sheet)
    if not ask_about_numbered_ids(draft, sheet, "speaker", label):
        draft.assumptions.append(f"the {len(speakers)} speakers of utt2spk are different people.")
    return draft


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

    @property
    def has_speakers(self) -> bool:
        """Whether it knows them. Where they are unknown, each utterance is its own speaker."""
        return any(utterance != speaker for utterance, speaker in self.speakers.items())

    def rows(self) -> list[dict[str, str]]:
        """Return a row for each utterance."""
        recordings = self._recordings()
        segments = self._entries("segments") or {name: name for name in recordings}
        of_speakers, of_utterances = self._columns("spk2"), self._columns("utt2")
        if texts := self._entries("text"):
            of_utterances["text"] = texts

        rows = []
        for utterance, segment in segments.items():
            recording, *times = segment.split() or [""]
            speaker = self.speakers.get(utterance, utterance)
            row = {"speaker": speaker} | recordings.get(recording, {"audio": ""})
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
            self.draft.assumptions.append(
                f"{commands} commands in {scp} only convert the file that they name. They were "
                "not run: the files are read as they are."
            )
        lost = [name for name, cells in recordings.items() if not cells["audio"]]
        if lost:
            self.draft.assumptions.append(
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
