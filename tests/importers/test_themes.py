import pytest

from depool_ray.analysis.robustness.contrasts import DIAGNOSIS_THEME
from depool_ray.errors import BadInput
from depool_ray.importers.named.themes import PAPER_THEMES, load_prompts
from tests.importers.reading import read, read_interview

QUESTIONS = [
    ("doing-today", "how_doingV", "okay so how are you doing today"),
    (
        "argued-someone",
        "last_argument",
        "when was the last time you argued with someone and what was it about",
    ),
    (
        "advice-yourself",
        "advice_back",
        "what advice would you give yourself ten or twenty years ago",
    ),
    ("most-proud", "Ellie17Dec2012_08", "what are you most proud of in your life"),
    ("controlling-temper", "control_temper", "how are you at controlling your temper"),
    ("last-happy", "happy_lasttime", "tell me about the last time you felt really happy"),
    ("easy-sleep", "easy_sleep", "how easy is it for you to get a good night sleep"),
    ("friend-describe", "BF_describe", "how would you best friend describe you"),
    ("dream-job", "job_virtually", "i love my own work what's your dream job"),
    ("study-school", "study", "what'd you study at school"),
    ("travel-lot", "travel_shoes", "my shoes are worn out do you travel a lot"),
    ("diagnosed-depression", "depression_diagnosed", "have you been diagnosed with depression"),
]


def answers(folder, *prompts, themes="all", **options):
    """The participant answers the first prompt with `a`, the second with `b`, and so on."""
    rows = []
    for at, prompt in enumerate(prompts):
        rows += [(2 * at, 2 * at + 1, "Ellie", prompt)]
        rows += [(2 * at + 1, 2 * at + 2, "Participant", chr(ord("a") + at))]
    corpus = read_interview(folder, rows, themes=themes, **options)
    return {name: speakers[0].text for name, speakers in corpus.themes.items() if speakers}


@pytest.mark.parametrize(
    "form", ["{words}", "{tag} ({words})", "{tag} (inaudible)", "new ({words})"]
)
def test_every_question_opens_its_theme_with_or_without_a_tag(tmp_path, form):
    prompts = [form.format(tag=tag, words=words) for _, tag, words in QUESTIONS]
    expected = dict(zip((name for name, _, _ in QUESTIONS), "abcdefghijkl", strict=True))
    assert answers(tmp_path, *prompts) == expected


def test_the_default_themes_are_the_papers():
    assert list(load_prompts().themes) == list(PAPER_THEMES)
    assert DIAGNOSIS_THEME in PAPER_THEMES


@pytest.mark.parametrize(
    ("prompt", "theme"),
    [
        ("do you travle alot", "travel-lot"),
        ("How are you at controling you temper?", "controlling-temper"),
        ("whats your dream job", "dream-job"),
        ("i'm sorry have you been diagnosed with depresion", "diagnosed-depression"),
        ("have you ever been diagnosed with depression", "diagnosed-depression"),
        ("do you travel a lot <laughter> okay", "travel-lot"),
        ("when was the last time you felt really happy", "last-happy"),
    ],
)
def test_typed_questions_may_have_typos_and_back_channels(tmp_path, prompt, theme):
    assert answers(tmp_path, prompt) == {theme: "a"}


@pytest.mark.parametrize(
    "prompt",
    [
        "mhm",
        "uh huh",
        "okya",
        "<laughter>",
        "",
        "that's great why",
        "i see can you tel me about that",
        "why2 (why)",
        "wild_laughter (<laughter>)",
        "what do you enjoy about travelling",
        "when was the last time that happened",
    ],
)
def test_a_theme_runs_through_back_channels_and_follow_ups(tmp_path, prompt):
    found = answers(tmp_path, "do you travel a lot", prompt, "where are you from", "mhm")
    assert found == {"travel-lot": "a b"}


@pytest.mark.parametrize(
    "prompt",
    [
        "okay where are you from originally",
        "why did you move to l_a",
        "what were your symptoms",
        "do_fun (what do you do for fun)",
        "tell me about your kids",
        "do you travel a lot or do you stay at home with family",
    ],
)
def test_any_other_prompt_ends_a_theme(tmp_path, prompt):
    assert answers(tmp_path, "what's your dream job", prompt, "why") == {"dream-job": "a"}


@pytest.mark.parametrize(
    "trap",
    [
        "have you ever been diagnosed with p_t_s_d",
        "have you been diagnosed with p_t_s_d",
        "ptsd_diagnosed (have you ever been diagnosed with p_t_s_d)",
        "where do you live <cut off before do you travel a lot>",
        "<do you travel a lot>",
    ],
)
def test_a_near_miss_opens_no_theme(tmp_path, trap):
    assert answers(tmp_path, trap, "how long ago were you diagnosed") == {}


def test_a_question_asked_twice_gets_both_answers(tmp_path):
    prompts = ["do you travel a lot", "where do you live", "do you travel a lot"]
    assert answers(tmp_path, *prompts) == {"travel-lot": "a c"}


def test_themes_need_no_audio_and_hold_only_speakers_who_answered(copied):
    folder = copied("daic-woz")
    for recording in folder.rglob("*.wav"):
        recording.unlink()
    corpus = read("daic-woz", folder, themes=["Dream-Job", "doing-today", "travel-lot"])
    counts = {name: len(speakers) for name, speakers in corpus.themes.items()}
    assert counts == {"doing-today": 17, "dream-job": 1, "travel-lot": 0}
    assert corpus.themes["dream-job"][0].text == "a gardener or a baker"
    assert corpus.themes["doing-today"][0].text == "rested and cheerful since day 300 in la"
    assert len(corpus.examples) == 19


def test_an_unknown_theme_gets_the_nearest(tmp_path):
    with pytest.raises(BadInput, match="Did you mean 'dream-job'"):
        answers(tmp_path, themes=["dreamjob"])


def test_the_grouping_can_be_replaced(tmp_path):
    mine = "themes: {home: {questions: [where do you live]}}\nback_channels: [yes]"
    (tmp_path / "mine.yaml").write_text(mine)
    prompts = ["where do you live", "yes", "do you travel a lot"]
    assert answers(tmp_path / "data", *prompts, prompts="mine.yaml") == {"home": "a b"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("themes: [", "line 1"),
        ("", "valid dictionary"),
        ("themes: {}", "at least 1 item"),
        ("themes: {home: {}}", "themes.home"),
        ("themes: {home: {question: [where]}}", "themes.home.question"),
    ],
)
def test_a_faulty_prompts_file_names_the_key(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(BadInput, match=message):
        answers(tmp_path / "data", prompts="mine.yaml")
