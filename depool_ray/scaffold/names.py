"""What titles and names suggest. These are guesses, so nothing outside `init` may use them.

Patterns called `..._TITLE` fit a whole folded title, and the others fit one word.
"""

import re

PERSON = (
    "speaker|spk|talker|participant|subject|subj|patient|client|person|user|proband|respondent|"
    "volunteer|interviewee"
)
NUMBERED = "id|no|nr|num|number|code"
PERSON_TITLE = re.compile(rf"(?:id)?(?:{PERSON})(?:{NUMBERED})?|pid|sid|ppid")
BARE_ID_TITLE = re.compile(r"(?:study|record)?id|code")
NAME_TITLE = re.compile(rf"(?:{PERSON}|first|last|full|sur|given)?name|initials")
FILE_TITLE = re.compile(
    r"(?:audio|wav|sound)?(?:file|audio|wav|path|recording|rec|utterance|utt|clip|segment|sample)"
    rf"(?:file)?(?:name|path|{NUMBERED})?"
)
VISIT_TITLE = re.compile(
    rf"(?:visit|session|ses|week|month|day|wave|timepoint|time|phase|assessment)(?:{NUMBERED})?|"
    r"date|(?:redcap)?event(?:name)?"
)
TASK_TITLE = re.compile(
    r"(?:speech|speaking|elicitation)?(?:task|prompt|question|topic|exercise|activity)"
    rf"(?:type|name|{NUMBERED})?"
)
TEXT_TITLE = re.compile(r"text|transcript(?:ion)?s?")
EDGE_TITLE = re.compile(r"(?:start|begin|end|stop)(?:time)?(?:s|sec|ms)?")
# One person has one of each, so an id that has two may be two people's.
FIXED_FACT_TITLE = re.compile(
    r"(?:site|centre|center|clinic|hospital|cohort)(?:id)?|sex|gender|sourcetable"
)

INTERVIEWER = re.compile(
    "interviewer|investigator|examiner|experimenter|researcher|clinician|doctor|therapist|"
    "psychiatrist|psychologist|counsell?or|nurse|moderator|ellie|inv|int|ivr|exp|exa|doc|cli"
)
PARTICIPANT = re.compile("participant|patient|subject|interviewee|respondent|client|par|pat")
ILL = re.compile(r"depress\w*|dep|mdd|patients?|pt|cases?|positive|pos|clinical|sick|ill")
WELL = re.compile(r"controls?|ctrl|hc|nc|healthy|normal|negative|neg|non\w*|not\w*|no")
ANNOTATION = re.compile(
    r"phones|phonemes?|syllables?|comments?|notes?|noises?|events?|tasks?|topics?|sections?|"
    r"gloss\w*|translations?|gestures?|gaze|tones?|emotions?|pauses?|pos|mor|mau|kan|ft"
)
VERSION = "raw|original|full|only|clean(?:ed)?|denoised|enhanced|processed|trimmed"
VISIT = "pre|post|baseline|followup"
SPLIT = re.compile(r"(?:train|test|dev|val|valid|eval|fold)(?:ing|el|ation)?")

# Each illness's names, and then its scales.
ILLNESSES = {
    "mood": (
        r"depress\w*|dep|mdd|anxiety|ptsd|phq|bdi|hamd|hdrs|hrsd|hamilton|madrs|qids|sds|cesd|gds|"
        "epds|hads[ad]?|dass|gad|pcl|bai|hama|stai|ymrs"
    ),
    "cognition": "dementia|alzheimers?|ad|mci|mmse|moca|cdr|adas",
    "movement": "parkinsons?|pd|updrs",
    "voice": "dysphonia|vhi|grbas",
    "psychosis": "schizophrenia|psychosis|panss|bprs",
}
OUTCOME = re.compile(r"label|target|outcome|diagnos\w+|dx|severity|score|cgi")
# Words that may stand beside those, and leave the column a measure of the illness.
PART_OF_A_MEASURE = re.compile(
    r"\d+|[a-z]|ii|sr|is|has|no|true|total|sum|raw|index|item|binary|class|level|status|group|"
    r"category|band|baseline|pre|post|motor|interest|sleep|tired|appetite|failure|moving|mood|"
    r"concentrat\w+|suicid\w+"
)

GROUP = re.compile(
    "site|centre|center|clinic|hospital|ward|school|cohort|study|batch|room|location|place|"
    "setting|mode|task|device|microphone|mic|recorder|phone|interviewer|examiner|rater|assessor|"
    "clinician|doctor|therapist|operator|family|household|postcode|zip|zipcode|region|city|"
    "country|language|dialect|accent|race|ethnicity"
)
FACT = re.compile(
    "age|sex|gender|male|female|education|schooling|income|bmi|height|weight|smoker|smoking|"
    "medication|birth|date|year|duration|length|seconds|snr|noise|channel"
)
BESIDE_A_GROUP = re.compile(rf"{NUMBERED}|name|type|recording|interview|native|of")


def words(name: str) -> list[str]:
    """Return the words and numbers of a name in lower case: `PHQ8Score` has phq, 8 and score."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name[:200]).casefold()
    name = re.sub(r"(ham|ces)[\W_]+([ad])(?![a-z])", r"\1\2", name)
    return re.findall(r"\d+|[^\W\d_]+", name)


def has_word(name: str, pattern: re.Pattern[str] | str) -> bool:
    """Whether one of a name's words fits the pattern."""
    return any(re.fullmatch(pattern, word) for word in words(name))


def is_class_name(name: str) -> bool:
    """Whether a name is one that studies give to their patients or their controls."""
    return has_word(name, ILL) or has_word(name, WELL)


def is_interviewer(name: str) -> bool:
    """Whether a cell is such as `INV` or `Doctor 2`."""
    letters = [word for word in words(name) if not word.isdecimal()]
    return len(letters) == 1 and bool(INTERVIEWER.fullmatch(letters[0]))


def annotates(tier: str) -> bool:
    """Whether a tier is such as `comments`. `Patient (phone)` is not."""
    return all(map(ANNOTATION.fullmatch, words(tier) or [""]))


def is_quantity(cell: str) -> bool:
    """Whether a cell is such as `34 years` or `03/04/21`: no free text, and perhaps a confound."""
    return bool(re.fullmatch(r"\d+(?:[.,]\d+)? ?[^\W\d]+\.?|\d+[./-]\d+[./-]\d+", cell))


def participant_among(voices: list[str]) -> str | None:
    """Return the one voice that is named as a participant, or else the only one beside staff."""
    others = [voice for voice in voices if not has_word(voice, INTERVIEWER)]
    named = [voice for voice in others if has_word(voice, PARTICIPANT)]
    if len(named) == 1:
        return named[0]
    return others[0] if len(others) == 1 < len(voices) else None


def illnesses_in(name: str) -> set[str]:
    """Return the illnesses that a name speaks of, by their own names or by their scales."""
    return {illness for illness, pattern in ILLNESSES.items() if has_word(name, pattern)}


def mentions_an_outcome(title: str) -> bool:
    """Whether a title speaks of an illness or a score, as `phq_total` and `phq_mode` both do."""
    return bool(illnesses_in(title)) or has_word(title, OUTCOME)


def names_an_outcome(title: str) -> bool:
    """Whether a title speaks of nothing else, as `phq_total` does and `phq_mode` does not."""
    others = [word for word in words(title) if not mentions_an_outcome(word)]
    return mentions_an_outcome(title) and all(map(PART_OF_A_MEASURE.fullmatch, others))


def names_a_group(title: str) -> bool:
    """Whether a title is such as `site` or `InterviewerID`, whose numbers are only names."""
    others = [word for word in words(title) if not BESIDE_A_GROUP.fullmatch(word)]
    return bool(others) and all(map(GROUP.fullmatch, others))


def names_a_circumstance(title: str) -> bool:
    """Whether a title is such as `age` or `phq_mode`: how, or from whom, the data were taken."""
    return has_word(title, GROUP) or has_word(title, FACT)
