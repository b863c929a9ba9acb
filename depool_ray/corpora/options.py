"""Options that name some of a corpus's parts: its tasks, or its themes."""

from collections.abc import Collection, Sequence

from depool_ray.errors import BadInput, Complaints, suggest


def choose(option: str, asked: Sequence[str] | None, known: Collection[str]) -> list[str]:
    """The known names that were asked for, in the corpus's order. None or `all` gives them all."""
    if asked is None:
        return list(known)
    if not asked:
        raise BadInput(f"`{option}` is empty. Name at least one, or write `all`.")
    wanted = {name.strip().casefold(): name for name in asked}
    allowed = {"all", *map(str.casefold, known)}
    complaints = Complaints()
    for folded, name in wanted.items():
        if folded not in allowed:
            complaints.add(f"`{option}`: '{name}' is unknown. {suggest(name, known)}")
    complaints.raise_any()
    return [name for name in known if "all" in wanted or name.casefold() in wanted]
