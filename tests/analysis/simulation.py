"""Count how often whole reports on simulated studies claim something, rightly or wrongly.

`make simulation` prints the rows that the table in docs/verdict.md sums up.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from depool_ray.analysis.scores.bootstrap import Estimate
from depool_ray.analysis.verdict.findings import CLAIMS, FindingKind
from depool_ray.keys import key_of
from depool_ray.tasks import SEVERITY, task_named
from tests.analysis import simulated_confounds as confounds
from tests.analysis.simulated_studies import Design, simulated_verdict

# The distances at which the trained models have a mean AUC near 0.65, 0.75 and 0.85.
WEAK, MEDIUM, STRONG = 0.85, 1.2, 1.67
DETECTABLE = 1.21
LARGE = {"heads": 1, "seeds": 1}

NULL = {
    "80 speakers, 6 cells": Design(),
    "52 speakers, 36 cells, 1 fold": Design(52, 0.45, backbones=6, heads=6, seeds=1, folds=1),
    "3 themes, 6 cells, 1 fold, the last epoch": Design(
        100, 0.28, corpora=3, seeds=1, folds=1, last_epoch=True
    ),
    "25 folds": Design(50, 0.44, backbones=1, heads=2, seeds=1, folds=25),
    "30 speakers, 1 cell": Design(30, backbones=1, heads=1, seeds=1),
    "severity": Design(60, task=SEVERITY),
    "visits": Design(40, visits="random"),
    "transfer": Design(50, transfer=True),
    "25 layers": Design(50, backbones=1, heads=1, layers=25, seeds=1),
    "30% of seeds collapse": Design(50, seeds=3, collapse=0.3),
    "8 positives of 80": Design(80, 0.1),
    "patients have more visits": Design(50, visits="uneven"),
}
CONFOUNDED = {
    "channel fault in 80% and 20%": Design(population=confounds.channel_fault),
    "the same, visits": Design(60, visits="random", population=confounds.channel_fault),
    "the same, transfer": Design(transfer=True, population=confounds.channel_fault),
    "noise, measured with error": Design(population=confounds.noise_measured_with_error),
    "gender plus age, severity": Design(task=SEVERITY, population=confounds.gender_and_age),
    "gender XOR age": Design(population=confounds.exclusive_or),
    "both ends of age": Design(population=confounds.both_ends_of_age),
    "age, a fifth missing": Design(population=confounds.age_partly_missing),
    "24 interviewers coded as numbers, 90 speakers": Design(90, population=confounds.interviewers),
    "8 weak attributes": Design(population=confounds.many_weak_attributes),
}
ONE_SEED = Design(189, **LARGE)
HUGE = Design(600, **LARGE)
WIDE = Design(189, backbones=1, features=128, **LARGE)
BADLY_MEASURED = {
    "site, noted wrongly for 15%": Design(population=confounds.site_noted_badly),
    "site, noted wrongly for 15%, 600 speakers": replace(
        HUGE, population=confounds.site_noted_badly
    ),
    "reliability 0.6": Design(population=confounds.unreliable_measure),
    "reliability 0.6, 189 speakers": replace(ONE_SEED, population=confounds.unreliable_measure),
    "reliability 0.6, 600 speakers": replace(HUGE, population=confounds.unreliable_measure),
    "reliability 0.4": Design(population=confounds.poor_measure),
    "reliability 0.4, 189 speakers": replace(ONE_SEED, population=confounds.poor_measure),
    "reliability 0.4, 600 speakers": replace(HUGE, population=confounds.poor_measure),
    "reliability 0.4, 189 speakers, 128 features": replace(WIDE, population=confounds.poor_measure),
    "reliability 0.4 beside gender, 600 speakers": replace(
        HUGE, population=confounds.poor_measure_and_gender
    ),
    "a room that shifts 12 statistics a little, 189 speakers": replace(
        ONE_SEED, population=confounds.faint_room
    ),
    "a room that all patients share, faint in 2 statistics, 120 speakers": Design(
        120, population=confounds.faint_room_of_all_patients, **LARGE
    ),
    "8 unrecorded sites that stand out, 189 speakers": replace(
        ONE_SEED, population=confounds.distinct_unrecorded_sites
    ),
    "a room that only a control hears": Design(population=confounds.unmeasured_room, control=2.0),
}
UNSEEN = {
    "8 unrecorded sites that overlap, 189 speakers": replace(
        ONE_SEED, population=confounds.unrecorded_sites
    ),
    "an unrecorded room, with no control": Design(population=confounds.unmeasured_room),
    "reliability 0.4, 189 speakers, in a run without features": replace(
        ONE_SEED, population=confounds.poor_measure, keeps_features=False
    ),
}
SIGNAL = Design(distance=STRONG)
LARGER = replace(SIGNAL, speakers=189, **LARGE)
QUIET = replace(LARGER, population=confounds.quiet_patients)
PLANTED = {
    "weak": Design(distance=WEAK),
    "medium": Design(distance=MEDIUM),
    "strong": replace(SIGNAL, other_distance=STRONG),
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
TRAIT = Design(50, task=SEVERITY, visits="changing", distance=2.5, hears_change=False, **LARGE)
NULL |= {
    "gender plus age, matched on both": replace(
        ONE_SEED, population=confounds.gender_and_age, match=("gender", "age")
    ),
    "8 sites, held out": replace(ONE_SEED, population=confounds.eight_sites, hold_out="site"),
    "20 families of 4, held out": Design(population=confounds.families, hold_out="site"),
    "scores that change": replace(TRAIT, distance=0),
}
CONFOUNDED |= {
    "gender plus age, 30 speakers": Design(30, population=confounds.gender_and_age),
}
PLANTED |= {
    "medium, beside a heard site that is split 85/15, 189 speakers": replace(
        LARGER, distance=MEDIUM, population=confounds.heard_site
    ),
    "strong, beside gender plus age, matched": replace(
        LARGER, population=confounds.gender_and_age, match=("gender", "age")
    ),
    "strong, 4 sites held out": replace(LARGER, population=confounds.alike_sites, hold_out="site"),
    "strong, with a control": replace(SIGNAL, control=0.0),
    "scores change, and only a stable trait is heard": TRAIT,
    "scores change, and that is heard": replace(TRAIT, hears_change=True),
}
NULL_CLASSES, CONFOUNDED_CLASSES, ILL_CLASSES, PLANTED_CLASSES = {}, {}, {}, {}
for number in (3, 4):
    alike = Design(40 * number, task=task_named("classes", number), sounds=(0,) * number, **LARGE)
    site = partial(confounds.site_of_one_class, classes=number)
    ill = replace(alike, distance=STRONG, sounds=(1,) * (number - 1) + (0,))
    NULL_CLASSES[f"{number} classes"] = replace(alike, heads=3)
    CONFOUNDED_CLASSES |= {
        f"{number} classes, a site marks one": replace(alike, population=site),
        f"{number} classes, the same, noted wrongly for 15%": replace(
            alike, population=partial(site, noted_rightly=0.85)
        ),
    }
    ILL_CLASSES |= {
        f"{number} classes, the illnesses sound alike": ill,
        f"{number} classes, the same, and a site marks one illness": replace(ill, population=site),
    }
    PLANTED_CLASSES[f"{number} classes, strong"] = replace(ill, sounds=tuple(range(number)))
THEMES = Design(120, backbones=1, themes=(0, 0, 0), **LARGE)
FAULT_IN_ONE = replace(THEMES, themes=(0, 0), population=confounds.channel_fault, deaf_themes=1)
EQUAL_THEMES = {
    "3 strong themes, each lacking a fifth": replace(THEMES, themes=(STRONG,) * 3, lacking=0.2),
    "2 medium themes, severity, 2 heads": replace(
        THEMES, themes=(MEDIUM,) * 2, task=SEVERITY, heads=2
    ),
}
DESIGNS = {
    "Themes: no signal": {"3 themes, 120 speakers": THEMES},
    "Themes: only a confound": {"a channel fault is heard in 1 theme of 2": FAULT_IN_ONE},
    "Themes: equally good": EQUAL_THEMES,
    "Themes: one is better": {"strong in 1 theme of 3": replace(THEMES, themes=(0, 0, STRONG))},
    "Classes: no signal": NULL_CLASSES,
    "Classes: only a confound": CONFOUNDED_CLASSES,
    "Classes: only the healthy differ": ILL_CLASSES,
    "Classes: all differ": PLANTED_CLASSES,
    "Only a badly measured confound": BADLY_MEASURED,
    "A real signal": PLANTED,
    "No signal": NULL,
    "Only a confound": CONFOUNDED,
    "Only a cause that it may not see": UNSEEN,
}
STUDIES_OF_THE_SAME_SITES = 10
# The columns of the table. These are means, and the others are shares of the studies.
MEANS = ("score", "adjusted", "true adjusted", "promised")
SHARES = ("claim", "win", "confound", "difference", "follows", "covered", "adjusted covered")
# With many classes: a claim or a win for any pair that sounds alike, and the other pairs' wins.
# With themes: the same for those without a signal, and a gap between equal ones is a claim too.
SHARES += ("alike claimed", "alike won", "others won")


def studies(design, count, seed):
    """A row for each simulated study, with what its report says."""
    random = np.random.default_rng(seed)
    rows = []
    for number in range(count):
        if design.has_sites and number % STUDIES_OF_THE_SAME_SITES == 0:
            design = replace(design, sites=int(random.integers(2**32)))
        verdict = simulated_verdict(design, random)
        compares = design.other_distance is not None or bool(design.themes)
        kinds = _kinds(verdict, compares)
        follows = any(one.change and one.change.follows for one in verdict.judgements)
        blames = any(one.culprits for one in verdict.judgements)
        row = {"claim": bool(kinds & CLAIMS) or follows or blames, "follows": follows}
        row["sites"] = design.sites
        row |= {"win": FindingKind.WIN in kinds, "confound": FindingKind.CONFOUND in kinds}
        if compares:
            row["difference"] = FindingKind.DIFFERENCE in kinds
        last = verdict.judgements[-1]
        answer = last.answer
        if design.themes and verdict.themes[0].best:
            answer = verdict.themes[0].best_answer
        row |= dict(zip(("score", "low", "high"), answer.score, strict=True))
        is_claimed = answer.outcome.kind in CLAIMS
        row["disagrees"] = is_claimed != (answer.score.low > design.task.chance)
        row["promised"] = last.power.detectable_score or np.nan
        if isinstance(answer.adjusted, Estimate) and answer.adjusted_for:
            truth = answer.winner.answers["true_auc"].mean()
            row |= {"adjusted": answer.adjusted.value, "true adjusted": truth}
            row["adjusted covered"] = float(answer.adjusted.low <= truth <= answer.adjusted.high)
        if design.themes:
            row |= _by_theme(verdict.themes[0], design.themes)
        elif design.sounds:
            row |= _by_pair(last, design.sounds)
        rows.append(row)
    table = pd.DataFrame(rows).astype(float)
    # The truth is what the same procedure scores on new speakers: the mean of the other studies.
    alike = table.groupby("sites")["score"]
    truth = (alike.transform("sum") - table["score"]) / (alike.transform("size") - 1)
    table["covered"] = (table["low"] <= truth) & (truth <= table["high"])
    return table.reindex(columns=[*MEANS, *SHARES, "disagrees", "low", "high"])


def _by_pair(judgement, sounds):
    alike, others = set(), []
    for pair in judgement.questions:
        first, second = pair.dataset.pair
        kinds = {outcome.kind for outcome in pair.outcomes}
        if sounds[first] == sounds[second]:
            alike |= kinds
        else:
            others.append(FindingKind.WIN in kinds)
    row = {"alike claimed": bool(alike & CLAIMS), "alike won": FindingKind.WIN in alike}
    return (row if alike else {}) | ({"others won": np.mean(others)} if others else {})


def _by_theme(themes, distances):
    distance_of, silent, others = {}, set(), []
    for judgement, distance in zip(themes.judgements, distances, strict=True):
        distance_of[judgement.dataset.theme] = distance
        if distance:
            others.append(judgement.answer.outcome.kind is FindingKind.WIN)
        else:
            silent.add(judgement.answer.outcome.kind)
    gaps = [pair for pair in themes.pairs if pair["separated"]]
    is_false = any(distance_of[gap["first"]] <= distance_of[gap["second"]] for gap in gaps)
    row = {"alike claimed": is_false or bool(silent & CLAIMS)}
    row["alike won"] = FindingKind.WIN in silent
    return row | ({"others won": np.mean(others)} if others else {})


def _kinds(verdict, compares_models):
    """Comparing the models is slow. A difference needs a signal, so it is never the only claim."""
    if compares_models:
        return {finding.kind for finding in verdict.findings}
    findings = [finding for one in verdict.judgements for finding in one.outcomes + one.confounds]
    return {finding.kind for finding in findings}


def simulate(design, count, seed):
    """The mean of each column of `studies`."""
    return studies(design, count, seed).mean()


def line(name, table):
    rates = table.mean()
    cells = [f"{rates[one]:z.2f}" for one in MEANS] + [f"{rates[one]:.0%}" for one in SHARES]
    cells.append(f"{table['disagrees'].sum():.0f}")
    return f"| {name} | {' | '.join(cells)} |".replace("nan%", "").replace("nan", "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=100, help="for each row")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("words", nargs="*", help="run only the rows or parts named with these")
    options = parser.parse_args()
    titles = ["studies", *MEANS, *SHARES, "disagreements"]
    print(f"| {' | '.join(map(str.capitalize, titles))} |\n{'|---' * len(titles)}|")
    with ProcessPoolExecutor(options.workers) as pool:
        for part, designs in DESIGNS.items():
            running = {}
            for name, design in designs.items():
                if not options.words or any(word in f"{part} {name}" for word in options.words):
                    seed = [options.seed, int(key_of(part, name)[:8], 16)]
                    running[name] = pool.submit(studies, design, options.studies, seed)
            for name, future in running.items():
                print(line(name, future.result()), flush=True)
            if running:
                together = pd.concat([future.result() for future in running.values()])
                print(line(f"**{part}: all {len(together):,}**", together), flush=True)


if __name__ == "__main__":
    main()
