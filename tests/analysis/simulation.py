"""Count how often whole reports on simulated studies claim something, rightly or wrongly.

`make simulation` prints the tables in docs/verdict.md.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd

from depool_ray.analysis.verdict.findings import CLAIMS, FindingKind
from depool_ray.keys import key_of
from depool_ray.tasks import SEVERITY
from tests.analysis import simulated_confounds as confounds
from tests.analysis.simulated_studies import Design, simulated_verdict

# The distances at which the trained models have a mean AUC near 0.65, 0.75 and 0.85.
WEAK, MEDIUM, STRONG = 0.85, 1.2, 1.67
DETECTABLE = 1.21
LARGE = {"heads": 1, "seeds": 1}
BERT = Design(100, 0.28, corpora=12, backbones=7, seeds=10, folds=1, last_epoch=True)

NULL = {
    "80 speakers, 6 cells": Design(),
    "52 speakers, 36 cells, 1 fold": Design(52, 0.45, backbones=6, heads=6, seeds=1, folds=1),
    "bert-ensembles: 12 themes, 21 cells, 10 seeds": BERT,
    "25 folds": Design(50, 0.44, backbones=1, heads=2, seeds=1, folds=25),
    "30 speakers, 1 cell": Design(30, backbones=1, heads=1, seeds=1),
    "severity": Design(60, task=SEVERITY),
    "visits": Design(40, visits="random"),
    "transfer": Design(50, transfer=True),
    "search among 6": Design(50, candidates=6),
    "25 layers": Design(50, backbones=1, heads=1, layers=25, seeds=1),
    "30% of seeds collapse": Design(50, seeds=3, collapse=0.3),
    "8 positives of 80": Design(80, 0.1),
    "patients have more visits": Design(50, visits="uneven"),
    "256 features": Design(backbones=1, heads=2, seeds=1, features=256),
    "600 speakers": Design(600, **LARGE),
}
CONFOUNDED = {
    "channel fault in all patients": Design(population=confounds.total_channel_fault),
    "channel fault in 80% and 20%": Design(population=confounds.channel_fault),
    "the same, 40 speakers": Design(40, population=confounds.channel_fault),
    "the same, 600 speakers": Design(600, population=confounds.channel_fault, **LARGE),
    "the same, and patients have more visits": Design(
        60, visits="uneven", population=confounds.channel_fault
    ),
    "the same, visits": Design(60, visits="random", population=confounds.channel_fault),
    "the same, transfer": Design(transfer=True, population=confounds.channel_fault),
    "noise, measured with error": Design(population=confounds.noise_measured_with_error),
    "gender plus age": Design(population=confounds.gender_and_age),
    "gender plus age, severity": Design(task=SEVERITY, population=confounds.gender_and_age),
    "gender XOR age": Design(population=confounds.exclusive_or),
    "both ends of age": Design(population=confounds.both_ends_of_age),
    "age, a fifth missing": Design(population=confounds.age_partly_missing),
    "12 sites": Design(population=confounds.many_sites),
    "24 interviewers coded as numbers, 90 speakers": Design(90, population=confounds.interviewers),
    "8 weak attributes": Design(population=confounds.many_weak_attributes),
}
BADLY_MEASURED = {
    "site, noted wrongly for 10%": Design(population=confounds.site_noted_with_error),
    "site, noted wrongly for 15%": Design(population=confounds.site_noted_badly),
    "reliability 0.6": Design(population=confounds.unreliable_measure),
    "the same, 189 speakers": Design(189, population=confounds.unreliable_measure, **LARGE),
    "the same, 600 speakers": Design(600, population=confounds.unreliable_measure, **LARGE),
    "a room that shifts 12 statistics a little, 189 speakers": Design(
        189, population=confounds.faint_room, **LARGE
    ),
    "a room that all patients share, faint in 2 statistics, 120 speakers": Design(
        120, population=confounds.faint_room_of_all_patients, **LARGE
    ),
    "8 sites that nobody recorded, 189 speakers": Design(
        189, population=confounds.unrecorded_sites, **LARGE
    ),
}
SIGNAL = Design(distance=STRONG)
LARGER = replace(SIGNAL, speakers=189, **LARGE)
QUIET = replace(LARGER, population=confounds.quiet_patients)
PLANTED = {
    "weak": Design(distance=WEAK),
    "medium": Design(distance=MEDIUM),
    "strong": SIGNAL,
    "strong, 40 speakers": replace(SIGNAL, speakers=40),
    "strong, 30 useless attributes": replace(SIGNAL, population=confounds.useless_attributes),
    "strong, beside age": replace(SIGNAL, population=confounds.moderate_age),
    "strong, beside a fault in 70% and 30%": replace(
        SIGNAL, population=confounds.mild_channel_fault
    ),
    "strong, 25 layers": replace(SIGNAL, backbones=1, heads=1, layers=25, seeds=1),
    "strong, severity": replace(SIGNAL, task=SEVERITY),
    "strong, visits": replace(SIGNAL, speakers=60, visits="random"),
    "strong, transfer": replace(SIGNAL, transfer=True),
    "strong, 1 fold, 30% collapse": replace(SIGNAL, speakers=200, folds=1, collapse=0.3),
    "strong in 1 backbone of 6": replace(SIGNAL, backbones=6, heads=1, other_distance=0),
    "strong, visits, and only a stable trait is heard": replace(SIGNAL, visits="uneven"),
    "weak, 600 speakers": Design(600, distance=0.5, **LARGE),
    "8 positives of 80, far apart": Design(80, 0.1, distance=5),
    "deaf to a site that is split 85/15, 189 speakers": replace(
        LARGER, distance=MEDIUM, population=confounds.unheard_site
    ),
    "one backbone hears the illness, one the site, 275 speakers": replace(
        LARGER,
        speakers=275,
        distance=MEDIUM,
        other_distance=0,
        population=confounds.heard_site,
        first_is_deaf=True,
    ),
    "a column for medication": replace(SIGNAL, population=confounds.medication),
    "the same, declared a symptom": replace(
        SIGNAL, population=confounds.medication, symptoms=("medication",)
    ),
    "the illness lowers loudness and amount, 189 speakers": QUIET,
    "the same, declared symptoms": replace(QUIET, symptoms=("loudness", "amount of speech")),
    # What `power` says that these studies can detect.
    "at the detectable score, 1 cell": Design(backbones=1, heads=1, distance=DETECTABLE),
    "the same, 10 positives of 100": Design(100, 0.1, backbones=1, heads=1, distance=1.95),
    "at the detectable gap, 2 cells": replace(SIGNAL, heads=1, other_distance=0.3),
    "a gap of 0.10, with the speakers it needs": Design(
        720, heads=1, distance=1.22, other_distance=0.79
    ),
}
ONE_SEED = Design(189, **LARGE)
TRAIT = Design(50, task=SEVERITY, visits="changing", distance=2.5, hears_change=False, **LARGE)
STILL_NOTHING = {
    "gender plus age, matched on both": replace(
        ONE_SEED, population=confounds.gender_and_age, match=("gender", "age")
    ),
    "8 sites, held out": replace(ONE_SEED, population=confounds.eight_sites, hold_out="site"),
    "20 families of 4, held out": Design(population=confounds.families, hold_out="site"),
    "noise, with a control": Design(control=0.0),
    "noise, with scores that change": replace(TRAIT, distance=0),
}
ANSWERED = {
    "a site that is heard, and nothing else": replace(ONE_SEED, population=confounds.heard_site),
    "gender plus age, and nothing else": Design(population=confounds.gender_and_age),
    "gender plus age, 30 speakers": Design(30, population=confounds.gender_and_age),
    "medium, beside a site that is heard": replace(
        LARGER, distance=MEDIUM, population=confounds.heard_site
    ),
    "strong, beside age, 80 speakers": replace(SIGNAL, population=confounds.moderate_age),
    "strong, beside gender plus age, matched": replace(
        LARGER, population=confounds.gender_and_age, match=("gender", "age")
    ),
    "strong, 4 sites held out": replace(LARGER, population=confounds.alike_sites, hold_out="site"),
    "strong, with a control": replace(SIGNAL, control=0.0),
}
CONTROLLED = {
    "a room that only a control hears": Design(population=confounds.unmeasured_room, control=2.0),
    "the same, with no control": Design(population=confounds.unmeasured_room),
    "scores change, and only a stable trait is heard": TRAIT,
    "scores change, and that is heard": replace(TRAIT, hears_change=True),
}
DESIGNS = {
    "No signal": NULL,
    "Only a confound": CONFOUNDED,
    "Only a badly measured confound": BADLY_MEASURED,
    "A real signal": PLANTED,
    "No signal, in other designs": STILL_NOTHING,
    "The adjusted AUC": ANSWERED,
    "Controls and change": CONTROLLED,
}
SHOWN = {
    "No signal": ["any claim", "confound", "blame", "highest", "winner", "covered"],
    "Only a confound": ["win", "confound", "difference", "mean"],
    "Only a badly measured confound": ["win", "needs", "confound", "mean"],
    "A real signal": [
        *["mean", "promised", "gap", "win", "any claim", "needs", "difference"],
        *["named", "winner", "covered"],
    ],
    "No signal, in other designs": ["any claim", "confound", "mean"],
    "The adjusted AUC": ["win", "winner", "adjusted", "truth", "covers truth"],
    "Controls and change": ["mean", "confound", "win", "follows"],
}
SCORES = ("adjusted", "truth", "mean", "promised", "gap", "needs", "highest", "winner")


def simulate(design, reports, seed):
    """The share of reports with each kind of finding, and the mean of each of SCORES."""
    random = np.random.default_rng(seed)
    metric = design.task.main_metric
    rows = []
    for _ in range(reports):
        verdict = simulated_verdict(design, random)
        kinds = {finding.kind for finding in verdict.findings}
        follows = any(one.change and one.change.follows for one in verdict.judgements)
        row = {"any claim": bool(kinds & CLAIMS) or follows, "follows": follows}
        for kind in (FindingKind.WIN, FindingKind.DIFFERENCE, FindingKind.CONFOUND):
            row[kind.value] = kind in kinds
        row["blame"] = any(judgement.culprits for judgement in verdict.judgements)
        last = verdict.judgements[-1]
        answers = last.dataset.answers
        row["mean"] = answers.loc[answers["backbone"] == "b0", metric].mean()
        row["gap"] = np.nan
        if design.other_distance is not None:
            row["gap"] = row["mean"] - answers.loc[answers["backbone"] != "b0", metric].mean()
        row["highest"] = answers.groupby(["condition", "backbone", "head"])[metric].mean().max()
        row["promised"] = last.power.detectable_score or np.nan
        row["needs"] = last.outcomes[0].needed_reliability or np.nan
        row["named"] = np.nan
        if design.other_distance is not None and row["win"] and last.winner:
            row["named"] = float(last.winner.cell.backbone == "b0")
        if design in ANSWERED.values():
            row["adjusted"], low, high = last.adjusted.estimate
            row["truth"] = last.winner.answers["true_auc"].mean()
            row["covers truth"] = low <= row["truth"] <= high
        estimate = last.winner.estimate if last.winner else [np.nan] * 3
        rows.append(row | dict(zip(("winner", "low", "high"), estimate, strict=True)))
    table = pd.DataFrame(rows)
    rates = table.mean().to_dict()
    named = table.dropna(subset="winner")
    covered = (named["low"] <= rates["winner"]) & (rates["winner"] <= named["high"])
    return rates | {"covered": covered.mean()}


def markdown(title, reports, rates):
    """One table, from each row's result of `simulate`."""
    columns = SHOWN[title]
    lines = [f"| {title}, {reports} reports a row | {' | '.join(map(str.capitalize, columns))} |"]
    lines.append("|---" * (len(columns) + 1) + "|")
    for name, row in rates.items():
        cells = [format(row[one], "z.2f" if one in SCORES else ".0%") for one in columns]
        lines.append(f"| {name} | {' | '.join(cells)} |".replace("nan%", "").replace("nan", ""))
    if title.startswith(("No signal", "Only a confound")):
        means = pd.DataFrame(rates).T.mean()
        cells = ["" if one in SCORES else f"**{means[one]:.1%}**" for one in columns]
        lines.append(f"| **All {reports * len(rates):,}** | {' | '.join(cells)} |")
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reports", type=int, default=40, help="for each row")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--seed", type=int, default=2025)
    parser.add_argument("words", nargs="*", help="run only the rows or tables named with these")
    options = parser.parse_args()
    with ProcessPoolExecutor(options.workers) as pool:
        for title, designs in DESIGNS.items():
            reports, running = options.reports, {}
            for name, design in designs.items():
                if not options.words or any(word in f"{title} {name}" for word in options.words):
                    seed = [options.seed, int(key_of(title, name)[:8], 16)]
                    running[name] = pool.submit(simulate, design, reports, seed)
            if running:
                rates = {name: future.result() for name, future in running.items()}
                print(markdown(title, reports, rates), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
