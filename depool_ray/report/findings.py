"""The sentences that open the report."""

from collections.abc import Iterator

import pandas as pd

from depool_ray.analysis.baselines import ALWAYS_POSITIVE
from depool_ray.analysis.bootstrap import ALPHA
from depool_ray.analysis.summaries import MODEL, SETTING
from depool_ray.report.blocks import interval
from depool_ray.report.study import Study
from depool_ray.report.wording import METRIC_NAMES, decimal, listed, p_value, percent, span
from depool_ray.screen import count

MOST_SETTINGS_SPELT_OUT = 2
MOST_SETTINGS_NAMED = 4
STANDS_OUT = 1.25
PLURALS = {"corpus": "corpora", **{name: f"{name}s" for name in ("head", "backbone", "condition")}}
Finding = tuple[str, str]
"""A verdict, and the figures behind it."""


def findings(study: Study) -> list[Finding]:
    return [_collapse(study), *_baselines(study), *_differences(study), *_shuffled(study)]


def _collapse(study: Study) -> Finding:
    totals = study.collapse[study.collapse["by"] == "all"]
    speakers = span(totals["fewest_test_speakers"].min(), totals["most_test_speakers"].max())
    meaning = f"A collapsed trial gives one label to all of its {speakers} test speakers."
    if not totals["collapsed"].any():
        return f"No trial collapsed, out of {totals['trials'].sum():,}.", meaning
    totals = totals.sort_values("rate", ascending=False, kind="stable")
    worst = totals.iloc[0]
    rates = study.collapse[study.collapse["condition"] == worst["condition"]]
    tops = [
        (by, part[part["rate"] == part["rate"].max()])
        for by, part in rates.groupby("by", sort=False)
    ]
    locations = [
        f"the {by if len(top) == 1 else PLURALS[by]} {listed(top['name'], 3)} "
        f"({percent(top['rate'].max())})"
        for by, top in reversed(tops)
        if top["rate"].max() > STANDS_OUT * worst["rate"]
    ]
    where = f"most common with {', and with '.join(locations)}."
    if len(totals) == 1:
        verdict = f"{worst['collapsed']:,} of {count(worst['trials'], 'trial')} collapsed"
        return f"{verdict} ({percent(worst['rate'])}).", meaning + f" It was {where}" * bool(
            locations
        )
    each = listed((f"{row.condition} {percent(row.rate)}" for row in totals.itertuples()), 8)
    detail = f"By condition: {each}. {meaning}"
    verdict = f"Up to {percent(worst['rate'])} of a condition's trials collapsed."
    return verdict, detail + f" In the condition {worst['condition']} it was {where}" * bool(
        locations
    )


def _baselines(study: Study) -> Iterator[Finding]:
    scores = study.panels(study.evidence.scores)
    wins = study.panels(study.evidence.wins)
    verdicts = {name: _verdict(study, part) for name, part in wins.items()}
    if len(verdicts) <= MOST_SETTINGS_SPELT_OUT:
        for name, (verdict, doubt) in verdicts.items():
            yield f"{verdict} on {name}.", _margin(scores[name]) + (doubt or _luck(wins[name]))
        return
    for verdict in dict.fromkeys(verdict for verdict, _ in verdicts.values()):
        names = [name for name, found in verdicts.items() if found[0] == verdict]
        doubts = {verdicts[name][1] for name in names}
        doubt = doubts.pop() if len(doubts) == 1 else " The section on baselines says which."
        aucs = {name: scores[name]["auc"].iloc[0] for name in names}
        detail = "; ".join(f"{decimal(auc, 2)} on {name}" for name, auc in aucs.items())
        if len(names) > MOST_SETTINGS_NAMED:
            detail = f"{decimal(min(aucs.values()), 2)} to {decimal(max(aucs.values()), 2)}"
        cases = f"in {len(names)} of the {len(verdicts)} {_settings_noun(study)}"
        yield f"{verdict} {cases}.", f"Mean AUC is {detail}.{doubt}"


def _verdict(study: Study, wins: pd.DataFrame) -> Finding:
    """A baseline may fall below chance by luck, so no win counts without one over chance."""
    if not wins.loc[wins["baseline"] == ALWAYS_POSITIVE, "beats"].any():
        return "Nothing beats the baselines", ""
    if study.plan["protocol"] == "paper" and wins["kind"].iloc[0] == "speech":
        doubt = " Picking the epoch on test speakers can do that alone, so it proves no signal."
        return "Test-selected scores lie above chance", doubt
    average = wins[wins["average"]].set_index("baseline")["beats"]
    if average.all():
        return "The models beat the baselines", ""
    if wins[~wins["average"]].groupby(MODEL)["beats"].all().any():
        return "Some models beat the baselines", " The average of all models does not."
    if not average[ALWAYS_POSITIVE]:
        return "Some models find a signal", " None beats every baseline."
    beaten, others = (listed(average.index[average == won]) for won in (True, False))
    return (
        "The models find a signal but do not clearly beat every baseline",
        f" Baselines beaten: {beaten}. Not clearly beaten: {others}.",
    )


def _luck(wins: pd.DataFrame) -> str:
    chance = wins[wins["average"] & (wins["baseline"] == ALWAYS_POSITIVE)].iloc[0]
    if chance["difference"] > 0 and not chance["beats"]:
        return f" The lead over chance may be luck (p = {chance['p']:.2f})."
    return ""


def _settings_noun(study: Study) -> str:
    varied = [name for name in SETTING if study.done[name].nunique() > 1]
    return PLURALS.get(" ".join(varied), "settings")


def _margin(scores: pd.DataFrame) -> str:
    models = scores.iloc[0].to_dict()
    baselines = scores[scores["by"] == "baseline"].set_index("name")
    best = baselines["auc"].fillna(0).idxmax()
    return (
        f"Mean AUC is {interval('auc')(models)} on {count(models['speakers'], 'speaker')}, against "
        f"{decimal(baselines.loc[best, 'auc'], 2)} for the best baseline, {best}. Mean F1 is "
        f"{decimal(models['f1'], 2)}; always answering positive scores "
        f"{decimal(baselines.loc[ALWAYS_POSITIVE, 'f1'], 2)}."
    )


def _differences(study: Study) -> Iterator[Finding]:
    if study.evidence.pairs.empty:
        return
    pairs = study.evidence.pairs.dropna(subset="p")
    blurred = []
    for axis, family in pairs.groupby("by", sort=False):
        found = family[family["separated"]]
        if found.empty:
            blurred.append(f"the {axis}s")
            continue
        keys = [*SETTING, "pair"]
        tested, separated = (
            len(part.assign(pair=_unordered(part))[keys].drop_duplicates())
            for part in (family, found)
        )
        several = len(family[SETTING].drop_duplicates()) > 1
        repeats = f", counted over all {_settings_noun(study)}" * several
        top = found.loc[found["difference"].idxmax()].to_dict()
        yield (
            f"The data separate {separated} of {count(tested, 'pair')} of {axis}s{repeats}.",
            f"The widest gap is {top['first']} over {top['second']} on {study.where(top)}, by "
            f"{interval('difference', 'low', 'high')(top)} in {METRIC_NAMES[top['metric']]}."
            + " The order of the other pairs may be chance."
            * (separated < tested),
        )
    if blurred:
        yield (
            f"The data cannot separate {' or '.join(blurred)} by score.",
            "No gap in AUC or F1 survives correction, so their order here may be chance. "
            "That does not show them to be equal.",
        )


def _unordered(pairs: pd.DataFrame) -> list[frozenset[str]]:
    return list(map(frozenset, zip(pairs["first"], pairs["second"], strict=True)))


def _shuffled(study: Study) -> Iterator[Finding]:
    if study.permutations.empty:
        return
    tests = study.permutations[study.permutations["metric"] == "auc"]
    first = tests.iloc[0]
    verdict = f"Shuffled labels give AUC {decimal(first['shuffled'], 2)}."
    detail = f"The real labels give {decimal(first['real'], 2)} (p = {p_value(first['p'])})."
    if len(tests) > 1:
        low, high = (decimal(end, 2) for end in (tests["shuffled"].min(), tests["shuffled"].max()))
        verdict = f"Shuffled labels give AUC {low} to {high}."
        better = int((tests["p"] <= ALPHA).sum())
        detail = f"The real labels do better at p ≤ {ALPHA} in {better} of {len(tests)} cases."
    most = int(tests["permutations"].max())
    if 1 / (most + 1) > ALPHA:
        detail += f" With {count(most, 'permutation')}, p cannot fall below {1 / (most + 1):.2f}."
    yield verdict, detail
