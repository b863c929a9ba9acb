"""Tell, by its title, a column that holds a diagnosis or a symptom questionnaire."""

import re

INSTRUMENTS = (
    "phq|bdi|ham_?d|hdrs|hrsd|hamilton|madrs|qids|ids_?(?:sr|c)|sds|ces_?d|gds|epds|hads|dass|"
    "gad|pcl|ptsd|bai|ham_?a|stai|ymrs|cgi"
)
OUTCOMES = "label|target|outcome|diagnosis|dx|depressed|depression|mdd|severity|score"
QUALIFIERS = "is|has|true|total|baseline|pre|post|binary|class|level|status|group"
OUTCOME_TITLE = re.compile(
    rf"(?:(?:{QUALIFIERS})_)?"
    rf"(?:(?:{INSTRUMENTS})(?:_.*)?|(?:{OUTCOMES})(?:_(?:{OUTCOMES}|{QUALIFIERS}))*)"
)


def names_an_outcome(title: str) -> bool:
    """Whether a title is such as `PHQ8_Score`, `HAM-D` or `diagnosis`."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", title[:200])
    return bool(OUTCOME_TITLE.fullmatch("_".join(words).lower()))
