"""One interview in every format. praatio, pympi and pysubs2 write theirs, as references."""

import json
import tempfile
from pathlib import Path

import pympi
import pysubs2
from praatio import textgrid

SECRET = "zanzibar"


def random_interview(random, length=12):
    """Rows of voice, start, end and words, to the millisecond. No two overlap."""
    rows, time = [], 0
    voices = ["INV", "PAR", *random.choices(["INV", "PAR"], k=length - 2)]
    for number, voice in enumerate(voices):
        start = time + random.choice([0, 50, 400, 2500])
        time = start + random.randint(200, 9000)
        words = (
            f"{random.choice(['well', 'Né', 'so, then', '我很累'])} {SECRET} {'la' * (number + 1)}"
        )
        rows.append((voice, start / 1000, time / 1000, words))
    return rows


def clock(seconds, mark="."):
    whole, thousandths = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{mark}{thousandths:03}"


def saved_text(save):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "file"
        save(str(path))
        return path.read_text(encoding="utf-8")


def textgrid_of(tiers, form="long_textgrid"):
    """`tiers` maps each name to its intervals of start, end and label."""
    end = max(interval[1] for intervals in tiers.values() for interval in intervals) + 1
    grid = textgrid.Textgrid()
    for name, intervals in tiers.items():
        grid.addTier(textgrid.IntervalTier(name, intervals, 0, end))
    grid.addTier(textgrid.PointTier("beeps", [(0.5, "beep")], 0, end))
    return saved_text(lambda path: grid.save(path, form, includeBlankSpaces=True))


def tier_per_voice(rows):
    return {name: [row[1:] for row in rows if row[0] == name] for name in ("INV", "PAR")}


def speaker_tier(rows):
    return textgrid_of(
        {
            "transcript": [(start, end, words) for _, start, end, words in rows],
            "speaker": [(start, end, voice) for voice, start, end, _ in rows],
        }
    )


def eaf(rows, words_below=False):
    document = pympi.Eaf()
    document.add_linguistic_type("below", "Symbolic_Association", timealignable=False)
    for voice in ("INV", "PAR"):
        document.add_tier(voice, part=f"person {voice}")
        document.add_tier(f"tx@{voice}", ling="below", parent=voice)
    for voice, start, end, words in rows:
        start, end = round(start * 1000), round(end * 1000)
        document.add_annotation(voice, start, end, "" if words_below else words)
        document.add_ref_annotation(f"tx@{voice}", voice, start + 1, words)
    return saved_text(lambda path: document.to_file(path))


def subtitles(rows, form, line):
    cues = pysubs2.SSAFile()
    for voice, start, end, words in rows:
        text = line.format(voice, words)
        cues.append(pysubs2.SSAEvent(round(start * 1000), round(end * 1000), text=text))
    return cues.to_string(form)


def teams(rows):
    cues = [
        f"0a1b2c3d-0000-4000-8000-00000000000f/{number}-0\n{clock(start)} --> {clock(end)}\n"
        f"<v {voice}>{words.replace(' ', chr(10), 1)}</v>\n\n"
        for number, (voice, start, end, words) in enumerate(rows)
    ]
    return "WEBVTT\n\nNOTE made by a meeting\n\n" + "".join(cues)


def lines(rows, line, head="", tail=""):
    body = ""
    for voice, start, end, words in rows:
        body += line.format(
            voice=voice,
            start=start,
            end=end,
            words=words,
            wrapped=words.replace(" ", "\n\t", 1),
            duration=round(end - start, 3),
            start_ms=round(start * 1000),
            end_ms=round(end * 1000),
            start_clock=clock(start),
            end_clock=clock(end),
        )
    return head + body + tail


def objects(rows):
    return [{"start": a, "end": b, "text": f" {words}", "speaker": v} for v, a, b, words in rows]


WRITERS = {
    "diarised.rttm": lambda rows: lines(
        rows, "SPEAKER rec 1 {start} {duration} <NA> <NA> {voice} <NA> <NA>\n", ";; comment\n"
    ),
    "long.TextGrid": lambda rows: textgrid_of(tier_per_voice(rows)),
    "short.TextGrid": lambda rows: textgrid_of(tier_per_voice(rows), "short_textgrid"),
    "speaker-tier.TextGrid": speaker_tier,
    "tiers.eaf": eaf,
    "dependent.eaf": lambda rows: eaf(rows, words_below=True),
    "colon.srt": lambda rows: subtitles(rows, "srt", "{}: {}"),
    "whisperx.srt": lambda rows: subtitles(rows, "srt", "[{}]: {}"),
    "brackets.vtt": lambda rows: subtitles(rows, "vtt", "[{}] {}"),
    "teams.vtt": teams,
    "whisperx.json": lambda rows: json.dumps({"segments": objects(rows)}, indent=1),
    "turns.jsonl": lambda rows: "".join(json.dumps(turn) + "\n" for turn in objects(rows)),
    "talkbank.cha": lambda rows: lines(
        rows,
        "*{voice}:\t{wrapped} \x15{start_ms}_{end_ms}\x15\n%wor:\tx \x151_2\x15\n\ty\n",
        "@UTF8\n@Begin\n@Participants:\tPAR Participant,\n\tINV Investigator\n",
        "@End\n",
    ),
    "daic.csv": lambda rows: lines(
        rows, "{start}\t{end}\t{voice}\t{words}\n", "start_time\tstop_time\tspeaker\tvalue\n"
    ),
    "typed.csv": lambda rows: lines(
        rows, "{voice},{start_clock},{duration},{words}\n", "Interview 1\nWho,Onset,Duration,Text\n"
    ),
    "milliseconds.tsv": lambda rows: lines(
        rows, "{start_ms}\t{end_ms}\t{voice}\t{words}\n", "start_ms\tend_ms\tsource\ttext\n"
    ),
    "elan-export.txt": lambda rows: lines(
        rows, "{voice}\t\t{start_clock}\t{start}\t{end_clock}\t{end}\t{duration}\t{words}\n"
    ),
    "audacity.txt": lambda rows: lines(rows, "{start:f}\t{end:f}\t{voice}\n\\\t100.0\t900.0\n"),
}
WITHOUT_WORDS = {"diarised.rttm", "audacity.txt"}
