"""The sources that the methods paragraphs cite."""

from typing import NamedTuple


class Reference(NamedTuple):
    """An article, or a book if it has no volume."""

    authors: tuple[str, ...]
    """Each as `Surname, Initials`."""
    year: int
    title: str
    venue: str
    volume: str = ""
    pages: str = ""

    @property
    def citation(self) -> str:
        """How a sentence cites it, such as `Holm 1979`."""
        surnames = [author.partition(",")[0] for author in self.authors]
        return f"{' and '.join(surnames)} {self.year}"

    @property
    def entry(self) -> str:
        """Its line in a list of references."""
        place = ", ".join(filter(None, [f"{self.venue} {self.volume}".strip(), self.pages]))
        return f"{' and '.join(self.authors)} ({self.year}). {self.title}. {place}."

    @property
    def bibtex(self) -> str:
        """Its entry in a .bib file."""
        kind, venue = ("article", "journal") if self.volume else ("book", "publisher")
        fields = {"author": " and ".join(self.authors), "title": self.title, venue: self.venue}
        fields |= {"volume": self.volume, "pages": self.pages.replace("-", "--")}
        lines = [f"  {name} = {{{value}}},\n" for name, value in fields.items() if value]
        key = f"{self.authors[0].partition(',')[0].lower()}{self.year}"
        return f"@{kind}{{{key},\n{''.join(lines)}  year = {{{self.year}}}\n}}\n"


REFERENCES = (
    Reference(
        ("Faraggi, D.",),
        2003,
        "Adjusting receiver operating characteristic curves and related indices for covariates",
        "The Statistician",
        "52",
        "179-192",
    ),
    Reference(
        ("Hoefling, H.", "Tibshirani, R."),
        2008,
        "A study of pre-validation",
        "Annals of Applied Statistics",
        "2",
        "643-664",
    ),
    Reference(
        ("Holm, S.",),
        1979,
        "A simple sequentially rejective multiple test procedure",
        "Scandinavian Journal of Statistics",
        "6",
        "65-70",
    ),
    Reference(
        ("Hunter, D.",),
        1976,
        "An upper bound for the probability of a union",
        "Journal of Applied Probability",
        "13",
        "597-603",
    ),
    Reference(
        ("Nadeau, C.", "Bengio, Y."),
        2003,
        "Inference for the generalization error",
        "Machine Learning",
        "52",
        "239-281",
    ),
    Reference(
        ("Plaquet, A.", "Bredin, H."),
        2023,
        "Powerset multi-class cross entropy loss for neural speaker diarization",
        "Proceedings of Interspeech",
        "2023",
        "3222-3226",
    ),
)


def cited_in(text: str) -> list[Reference]:
    """Return the references that a text cites."""
    return [reference for reference in REFERENCES if reference.citation in text]
