"""What a table says without a column for it: the order of visits, and where cells are blank."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace

from depool_ray.dates import visit_orders
from depool_ray.importers.declared import SHARE_FILLED
from depool_ray.problems import Problem, ProblemKind
from depool_ray.study.records import Corpus, Example, Heading
from depool_ray.study.table import VISIT_ORDER, ColumnKind, ColumnRole

VISIT_NAME = "visit name"
# Fewer examples with blank and filled rows are slips, and no pattern.
FEWEST_PARTLY_FILLED = 5


def with_visits(corpus: Corpus) -> Corpus:
    """The corpus with the order of its visits as a column, and their names where they say more."""
    visits = [(one.speaker, one.visit) for one in corpus.examples if one.visit is not None]
    if not visits:
        return corpus
    order_of = visit_orders(visits)
    corpus = _with_facts_at_all_visits(corpus)
    # The table's own column of visits gives way, and stays among the uses.
    own = corpus.headings.get(VISIT_ORDER)
    uses = corpus.uses | ({f"{own.table}, {own.title}": own.use} if own else {})
    headings = corpus.headings | {VISIT_ORDER: Heading("", VISIT_ORDER, kind=ColumnKind.NUMBER)}
    pairs = {(order, visit) for (_, visit), order in order_of.items()}
    if len(pairs) > min(len({order for order, _ in pairs}), len({visit for _, visit in pairs})):
        headings.setdefault(VISIT_NAME, Heading("", VISIT_NAME))

    def with_visit(example: Example) -> Example:
        visit = example.visit or ""
        order = order_of[example.speaker, visit]
        cells = {VISIT_NAME: [visit], **example.cells, VISIT_ORDER: [str(order)]}
        return replace(example, cells=cells, visit_order=order)

    return replace(corpus.with_each(with_visit), headings=headings, uses=uses)


def _with_facts_at_all_visits(corpus: Corpus) -> Corpus:
    """A column that nobody has at more than one visit, as age often is, holds for them all.

    One with a single value does not: it marks a visit.
    """
    given: dict[str, list[Example]] = defaultdict(list)
    for example in corpus.examples:
        for name in example.cells:
            given[name].append(example)
    visits_of = Counter(example.speaker for example in corpus.examples)
    facts: dict[str, dict[str, list[str]]] = defaultdict(dict)
    problems = list(corpus.problems)
    for name, examples in given.items():
        values = {cell for example in examples for cell in example.cells[name] if cell}
        speakers = {example.speaker for example in examples}
        lacks_some = sum(visits_of[speaker] for speaker in speakers) > len(examples)
        if len(speakers) == len(examples) and len(values) > 1 and lacks_some:
            for example in examples:
                facts[example.speaker][name] = example.cells[name]
            what, action = "is given at one visit of each speaker", "used it for all their visits"
            problems.append(Problem(f"column {name}", what, action, ProblemKind.REPAIRED))
    corpus = corpus.with_each(lambda one: replace(one, cells=facts[one.speaker] | one.cells))
    return replace(corpus, problems=problems)


def with_shares_filled(corpus: Corpus) -> Corpus:
    """The corpus with a column more for each that marks some of an example's rows and not others.

    An `x` beside five of a patient's six takes and one of a control's would otherwise be constant.
    """
    partly_filled: Counter[str] = Counter()
    repeated = set()
    for example in corpus.examples:
        for name, cells in example.cells.items():
            partly_filled[name] += "" in cells
            if len(cells) - cells.count("") > 1:  # a fact is given once, however many rows follow
                repeated.add(name)
    marks = []
    for name, heading in corpus.headings.items():
        is_mark = name in repeated and partly_filled[name] >= FEWEST_PARTLY_FILLED
        if is_mark and heading.role is ColumnRole.RIVAL:
            marks.append(name)
    if not marks:
        return corpus

    def shares(cells: Mapping[str, list[str]]) -> dict[str, list[str]]:
        own = {name: cells.get(name, [""]) for name in marks}
        return {
            name + SHARE_FILLED: [str(1 - one.count("") / len(one))] for name, one in own.items()
        }

    names = [name + SHARE_FILLED for name in marks]
    headings = {name: Heading("", name, kind=ColumnKind.NUMBER) for name in names}
    corpus = corpus.with_each(lambda one: replace(one, cells=one.cells | shares(one.cells)))
    return replace(corpus, headings=corpus.headings | headings)
