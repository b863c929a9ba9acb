"""Small corpora with the real names, headers and defects. Every voice is a tone.

Each builder returns `{speaker: (label, clips)}` for the speakers that a speech grid can use. The
counts are worked out here, from floor((seconds - 3) / 1.5) + 1 for each turn.
"""

import zlib
from pathlib import Path

import numpy as np
import openpyxl
import soundfile

PARTICIPANT_HZ = (150, 450)
ELLIE_HZ = 2000
OTHER_HZ = 3000
EDAIC_HEADER = "Start_Time,End_Time,Text,Confidence"
DAIC_WOZ_HEADER = "start_time\tstop_time\tspeaker\tvalue"
MOODS = ("rested and cheerful", "tired and low")


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("".join(f"{line}\r\n" for line in lines).encode())


def write_audio(path, seconds, others=(), rate=16_000, peak=0.3, subtype="PCM_16"):
    """The participant's tone, which differs by file, except in `others`: (start, end, Hz)."""
    generator = np.random.default_rng(zlib.crc32("/".join(path.parts[-2:]).encode()))
    time = np.arange(round(seconds * rate)) / rate
    pitch = np.full(len(time), generator.uniform(*PARTICIPANT_HZ))
    for start, end, hertz in others:
        pitch[round(start * rate) : round(end * rate)] = hertz
    samples = np.sin(2 * np.pi * pitch * time) + generator.uniform(-0.02, 0.02, len(time))
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, peak * samples, rate, subtype)


def _split(index):
    """Neighbours differ in label, so each part gets both."""
    return ("train", "train", "train", "dev", "test")[index // 2 % 5]


def build_edaic(folder):
    folder, expected = Path(folder), {}
    header = "Participant_ID,Gender,PHQ_Binary,PHQ_Score,PCL-C (PTSD),PTSD Severity"
    tables = {split: [header] for split in ("train", "dev", "test")}
    for index, speaker in enumerate(range(600, 619)):
        label = index % 2
        score, binary = (10, 0) if speaker == 601 else (3 + 10 * label + index % 4, label)
        gender = "male " if index % 3 else "female"
        tables[_split(index)].append(f"{speaker},{gender}, {binary},{score},0,25")
        if speaker == 618:  # labelled, but never downloaded
            continue
        times, clips = [(1, 5.6), (7, 9), (10, 13.2)], 2 + 0 + 1
        if speaker in (602, 603):  # the last row carries the first row's start
            times.append((1, 19))
        elif speaker == 604:  # 4 s of it lie within the audio
            times, clips = [*times, (16, 30)], clips + 1
        elif speaker == 605:  # wholly after the audio
            times.append((21, 29))
        elif speaker == 606:  # honestly long
            times, clips = [(1, 13.2), (14, 15)], 7
        rows = [
            f'{start},{end}," well, {MOODS[label]} in week {index + at}",0.93'
            for at, (start, end) in enumerate(times)
        ]
        home = folder / "data" / f"{speaker}_P"
        write_lines(home / f"{speaker}_Transcript.csv", [EDAIC_HEADER, *rows])
        write_lines(home / "features" / f"{speaker}_OpenSMILE2.3.0_mfcc.csv", ["name;frameTime"])
        gaps = [(0, 1), (13.2, 14)] + [(5.6, 7), (9, 10)] * (speaker != 606)
        write_audio(home / f"{speaker}_AUDIO.wav", 20, [(*gap, ELLIE_HZ) for gap in gaps])
        expected[str(speaker)] = (label, clips)
    for split, lines in tables.items():
        write_lines(folder / "labels" / f"{split}_split.csv", lines)
    swapped = ["Participant_ID,PHQ_8Total", "600,20", "601,1"]
    write_lines(folder / "labels" / "Detailed_PHQ8_Labels.csv", swapped)
    return expected


def _interview(speaker, mood):
    """Rows at their true times in the audio, and the number of clips in them."""

    def ellie(tag, words):
        return f"{tag} ({words})" if speaker > 363 else words

    rows = [
        (0, 0.4, "Participant", "<sync>"),
        (0.5, 4, "Participant", "shall i sit here"),
        (4, 5, "Ellie", ellie("how_doingV", "so how are you doing today")),
        (5, 7, "Participant", f"{mood} <laughter>"),
        (8, 9.7, "Participant", f"since day {speaker} in l_a"),
        (10, 11, "Ellie", ellie("depression_diagnosed", "have you been diagnosed with depression")),
        (11, 14.2, "Participant", f"they said xxx {mood}"),
    ]
    if speaker in (451, 458, 480):  # each row is a turn: 3.5, 2, 1.7 and 3.2 s
        return [row for row in rows if row[2] != "Ellie"], 1 + 0 + 0 + 1
    clips = 2 + 1  # 4.7 and 3.2 s
    if speaker == 301:
        scrubbed = (14.5, 16, "Participant", "scrubbed_entry")
        return [*rows, scrubbed, (16, 19.2, "Participant", "")], clips + 1
    if speaker == 373:
        rows += [
            (346, 347, "Ellie", ellie("dream_job", "what's your dream job")),
            (348, 351.5, "Participant", "a gardener"),
            (360, 366, "Participant", "is the microphone broken"),
            (429, 432.5, "Participant", "or a baker"),
        ]
        return rows, clips + 1 + 1
    return rows, clips


def build_daic_woz(folder):
    folder, expected = Path(folder), {}
    items = ["NoInterest", "Depressed", "Sleep", "Tired"]
    items += ["Appetite", "Failure", "Concentrating", "Moving"]
    header = "Participant_ID,PHQ8_Binary,PHQ8_Score,Gender" + "".join(f",PHQ8_{i}" for i in items)
    test_header = "Participant_ID,PHQ_Binary,PHQ_Score,Gender"
    tables = {"train": [header], "dev": [header], "test": [test_header]}
    speakers = [300, 301, 318, 319, 321, 409, *range(302, 307), 341, 362, 373, 400, 401, 451, 487]
    for index, speaker in enumerate([*speakers, 440]):
        label, split = index % 2, _split(index)
        score, binary = (10, 0) if speaker == 409 else (2 + 10 * label + index % 5, label)
        answers = "" if split == "test" else ",1,1," + ("" if speaker == 319 else "1") + ",1" * 5
        tables[split].append(f"{speaker},{binary},{score},{index // 2 % 2}{answers}")
        if speaker == 440:
            (folder / "440_P.zip").write_bytes(b"PK\x03\x04 cut short")
            continue
        rows, clips = _interview(speaker, MOODS[label])
        late = {318: 34.32, 321: 3.838, 341: 6.189, 362: 16.858}.get(speaker, 0)
        others = [(0, late + 4, OTHER_HZ), (352, 428, OTHER_HZ)]
        others += [(a + late, b + late, ELLIE_HZ) for a, b, who, _ in rows if who == "Ellie"]
        others += [(a, b, OTHER_HZ) for a, b, _, words in rows if words == "scrubbed_entry"]
        home = folder / f"{speaker}_P"
        lines = [f"{a:.3f}\t{b:.3f}\t{who}\t{words}" for a, b, who, words in rows]
        write_lines(home / f"{speaker}_TRANSCRIPT.csv", [DAIC_WOZ_HEADER, lines[0], "", *lines[1:]])
        write_audio(
            home / f"{speaker}_AUDIO.wav",
            late + rows[-1][1] + 1,
            others[1:] if speaker == 451 else others,
            rate=8000 if speaker == 373 else 16_000,
        )
        expected[str(speaker)] = (label, clips)
    (folder / "487_P" / "._487_TRANSCRIPT.csv").write_bytes(b"\x00\x05\x16\x07Mac OS X")
    write_lines(folder / "train_split_Depression_AVEC2017.csv", tables["train"])
    write_lines(folder / "dev_split_Depression_AVEC2017.csv", tables["dev"])
    write_lines(folder / "full_test_split.csv", tables["test"])
    unlabelled = [f"{line[:3]},1" for line in tables["test"][1:]]
    write_lines(
        folder / "test_split_Depression_AVEC2017.csv", ["participant_ID,Gender", *unlabelled]
    )
    return expected


def build_modma(folder):
    home, expected = Path(folder) / "audio_lanzhou_2015", {}
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    education = "education\uff08years\uff09"
    sheet.append(["subject id", "type", "age", "gender", education, "PHQ-9", "GAD-7", None, None])
    lengths = {1: 4.6, 19: 3.2, 26: 3.2}  # 2, 1 and 1 clips; the other files are too short for one
    for index in range(16):
        label = int(index < 8)
        speaker = f"0{2010002 + index if label else 2020000 + index}"
        row = [int(speaker), ("HC", "MDD")[label], 20 + index, "FM"[index % 2], 12, 2 + 15 * label]
        sheet.append([*row, 4, None, "PHQ-9: a questionnaire" if index == 0 else None])
        for number in range(1, 30):
            path = home / speaker / f"{number:02}.wav"
            write_audio(path, lengths.get(number, 0.05), rate=44_100, peak=0.01, subtype="PCM_24")
            if speaker == "02010004" and 24 <= number <= 28:
                path.write_bytes(bytes([number]) * 200)
        expected[speaker] = (label, 3 if speaker == "02010004" else 4)
    sheet.append([None] * 8 + ["a note below the last speaker"])
    workbook.save(home / "subjects_information_audio_lanzhou_2015.xlsx")
    return expected


def build_androids(folder):
    home, expected = Path(folder) / "Androids-Corpus", {}
    lists = {task: [[] for _ in range(5)] for task in ("reading", "interview")}
    for number in range(1, 11):
        for label, (letter, group) in enumerate([("C", "HC"), ("P", "PT")]):
            stem = f"{number:02}_{letter}{'FM'[number % 2]}{30 + number}_{'1234X'[number % 5]}"
            clips = 0
            if (number, letter) != (9, "P"):  # did not read
                write_audio(home / "Reading-Task" / "audio" / group / f"{stem}.wav", 4.6)
                lists["reading"][number % 5].append(f"'{stem}'")
                clips += 2
            if (number, letter) != (10, "C"):  # was not interviewed
                task = home / "Interview-Task"
                write_audio(task / "audio" / group / f"{stem}.wav", 3.2, [(0, 4, ELLIE_HZ)])
                for turn in range(1, 11):
                    path = task / "audio_clip" / stem / f"{stem}_{turn}.wav"
                    write_audio(path, 3.2 if turn in (2, 10) else 0.05)
                lists["interview"][(number - 1) // 2].append(f"'{stem}'")
                clips += 1 + 1
            expected[f"{number:02}_{letter}"] = (label, clips)
    columns = [*lists["reading"], [], [], *lists["interview"]]
    titles = ",".join(f"fold{fold}" for fold in range(1, 6))
    rows = [",".join([*column, *[""] * 4][row] for column in columns) for row in range(4)]
    write_lines(
        home / "fold-lists.csv", ["Read,,,,,,,Interview,,,,", f"{titles},,,{titles}", *rows]
    )
    return expected


def build_eatd(folder):
    expected = {}
    for index, speaker in enumerate(
        [f"t_{n}" for n in range(1, 13)] + [f"v_{n}" for n in range(1, 7)]
    ):
        home, label = Path(folder) / "EATD-Corpus" / speaker, index % 2
        raw = 43 + index // 2 if label else 42 - index // 2  # indices from 53.75 up and 52.5 down
        write_lines(home / "label.txt", [f"{raw:.1f}"])
        write_lines(home / "new_label.txt", [raw * 1.25])
        for answer, seconds, words in [
            ("positive", 4.6, "我喜欢散步"),
            ("neutral", 2, f"我住在{index}楼"),
            ("negative", 3.2, ("没有什么烦恼", "最近总是睡不着")[label]),
        ]:
            write_audio(home / f"{answer}.wav", seconds)
            write_audio(home / f"{answer}_out.wav", 0 if index % 4 == 0 else seconds - 1.5)
            write_lines(home / f"{answer}.txt", [words])
        expected[speaker] = (label, 2 + 0 + 1)
    return expected
