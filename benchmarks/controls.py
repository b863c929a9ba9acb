"""What the controls say of real speech with a planted shortcut, and without one.

    python -m benchmarks.controls MANIFEST.csv FOLDER --gender COLUMN

The manifest is as for benchmarks.turns. Each study is written into FOLDER, and run with
`acoustic`, `linear`, five folds and both controls. Its first two speakers are the interviewers.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
import yaml

import depool_ray
from benchmarks.people import Person, read_people
from depool_ray.audio.windows import RATE

NOISE_BELOW_SPEECH_DB = 25
# One speaker in this many meets the other class's interviewer.
EXCEPTION_EVERY = 10
QUESTIONS_BEFORE = (1, 4)
"""The interviewer says one sentence before each of these recordings."""
STUDIES = (
    *("gender", "noise"),
    *("interviewer-with-turns", "interviewer-without-turns", "interviewer-auto"),
    *("gender-with-turns", "gender-auto"),
)


def write_study(study: str, people: list[Person], folder: Path) -> Path:
    """Write the study's recordings, turn files, manifest and grid. Returns the grid."""
    generator = np.random.default_rng(0)
    interviewers, people = people[:2], people[2:]
    labels = generator.permutation(len(people)) % 2
    if study.startswith("gender"):
        labels = np.array([int(person.gender != people[0].gender) for person in people])
    folder.mkdir(parents=True, exist_ok=True)
    for number, (person, label) in enumerate(zip(people, labels, strict=True)):
        turns = [("participant", samples) for samples in person.recordings]
        level = np.concatenate(person.sentences).std()
        if study not in ("gender", "noise"):
            interviewer = interviewers[number % 2]
            if study.startswith("interviewer"):
                interviewer = interviewers[label if number % EXCEPTION_EVERY else 1 - label]
            for position in reversed(QUESTIONS_BEFORE):
                asked = interviewer.sentences[generator.integers(len(interviewer.sentences))]
                turns.insert(position, ("interviewer", asked * level / asked.std()))
        samples = np.concatenate([said for _, said in turns])
        if study == "noise" and label:
            noise = level * 10 ** (-NOISE_BELOW_SPEECH_DB / 20)
            samples = samples + generator.normal(0, noise, len(samples))
        soundfile.write(folder / f"p{number}.wav", samples, RATE, "FLOAT")
        times = np.cumsum([0, *(len(said) / RATE for _, said in turns)])
        rows = {"start": times[:-1], "end": times[1:], "speaker": [who for who, _ in turns]}
        pd.DataFrame(rows).to_csv(folder / f"p{number}.csv", index=False)

    ids = [f"p{number}" for number in range(len(people))]
    pd.DataFrame({"speaker": ids, "label": labels}).to_csv(folder / "manifest.csv", index=False)
    corpus = {"format": "manifest", "path": "manifest.csv", "audio": "{speaker}.wav"}
    if study.endswith("with-turns"):
        corpus |= {"turns": "{speaker}.csv", "voice": "participant"}
    elif study.endswith("auto"):
        corpus["turns"] = "auto"
    grid = {"corpora": {study: corpus}, "backbones": ["acoustic"], "heads": ["linear"]}
    (folder / "grid.yaml").write_text(yaml.safe_dump(grid))
    return folder / "grid.yaml"


def main() -> None:
    """Run each study, and print its findings and its baselines."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--gender", default="gender", help="the column that gives it")
    parser.add_argument("--studies", nargs="+", choices=STUDIES, default=STUDIES)
    options = parser.parse_args()

    people = read_people(options.manifest, options.gender)
    for study in options.studies:
        grid = write_study(study, people, options.folder / study)
        run = grid.parent / "run"
        depool_ray.run_grid(grid, out=run, store=options.folder / "store")
        for finding in pd.read_csv(run / "summary/findings.csv").itertuples():
            print(f"{finding.finding}: {finding.text}")
        print(f"acoustic: AUC {pd.read_csv(run / 'trials.csv')['auc'].mean():.3f}")
        print(pd.read_csv(run / "summary/baselines.csv")[["name", "auc"]], flush=True)


if __name__ == "__main__":
    main()
