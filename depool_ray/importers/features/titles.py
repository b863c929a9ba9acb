"""What a title in a table of features suggests, where no grid could list thousands of columns.

A title can keep a column from the models, or make a feature a rival too. It excuses no rival.
"""

import re

from depool_ray.importers.tables.table import fold_title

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
GROUPS = re.compile(
    "site|centre|center|clinic|hospital|ward|school|cohort|study|batch|room|device|"
    "microphone|mic|recorder|phone|interviewer|examiner|rater|assessor|clinician|"
    "doctor|therapist|operator|family|household|postcode|zip|zipcode|region|city|"
    "country|language|dialect|accent|race|ethnicity|id|code"
)
CIRCUMSTANCES = re.compile(
    f"{GROUPS.pattern}|age|sex|gender|male|female|education|schooling|income|bmi|height|weight|smoker|"
    "smoking|medication|birth|date|year"
)
# Words that may stand beside a circumstance, and do not make it a measure of speech.
PLAIN_WORDS = re.compile(
    r"id|code|no|number|name|type|group|level|status|years?|yrs|is|in|at|of|m|f|\d+|"
    r"recording|visit|session|interview|baseline|patient|participant|subject|speaker|native"
)
BOOKKEEPING = re.compile(
    r"unnamed\d*|index|(index)?level\d|x|row(id|number)?|no|number|"
    r"(record|subject|participant|patient|speaker)?id|speaker|subject|participant|file(name)?|name|"
    r"(visit|session|fold|split|segment|clip|turn|frame|chunk)(id|index|number)?|frametime|"
    r"(start|end|stop)(time)?|timestamp|theme|corpus"
)
# A table has no audio to measure, so these columns are all that is known of its recordings.
RECORDING_TITLE = re.compile(
    r"(total|recording|audio|speech)?(duration|length|seconds)(s|sec|ms|min)?|n?words|wordcount|"
    r"(snr|noise|noisefloor|noiselevel|level|loudness|bandwidth|samplerate|bitrate)(db|hz)?"
)


def names_an_outcome(title: str) -> bool:
    """Whether a title is such as `PHQ8_Score`, `HAM-D` or `diagnosis`."""
    return bool(OUTCOME_TITLE.fullmatch("_".join(_words(title))))


def names_a_group(title: str) -> bool:
    """Whether a title is such as `site` or `InterviewerID`, whose numbers are only names."""
    return any(map(GROUPS.fullmatch, _words(title)))


def is_bookkeeping(title: str) -> bool:
    """Whether a title is that of ids, row numbers or times, which can give the label away."""
    return bool(BOOKKEEPING.fullmatch(fold_title(title)))


def may_be_a_confound(title: str) -> bool:
    """Whether a title is such as `age`, `DeviceGain` or `snr`."""
    is_circumstance = any(map(CIRCUMSTANCES.fullmatch, _words(title)))
    return is_circumstance or bool(RECORDING_TITLE.fullmatch(fold_title(title)))


def names_only_a_circumstance(title: str) -> bool:
    """Whether a title is such as `age_years` or `SiteID`, and not `phone_rate` or `subject_id`."""
    telling = [word for word in _words(title) if not PLAIN_WORDS.fullmatch(word)]
    return bool(telling) and all(map(CIRCUMSTANCES.fullmatch, telling))


def may_rate_the_same(title: str, label_title: str) -> bool:
    """Whether a title names a questionnaire, or the label's scale: `motor_UPDRS`, `total_UPDRS`."""
    scales = set()
    for word in _words(label_title):
        if len(word) > 2 and not re.fullmatch(rf"{QUALIFIERS}|label|score|sum|mean|\d+", word):
            scales.add(word)
    return any(word in scales or re.fullmatch(INSTRUMENTS, word) for word in _words(title))


def _words(title: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", title[:200])]
