import errno
import io
import random
import signal

import pytest
import typer
from rich.table import Table
from rich.text import Text

from depool_ray.exits import clean_exit
from depool_ray.screen import SafeConsole, printable

HOSTILE = "a\x1b]0;title\x07\x1b[2J\x9b31m\u202e[bold]\udce9z"
SHOWN = r"a\x1b]0;title\x07\x1b[2J\x9b31m\u202e[bold]\udce9z"


def printed(renderable, encoding="utf-8"):
    file = io.TextIOWrapper(io.BytesIO(), encoding)
    SafeConsole(file=file, width=120).print(renderable)
    return file.buffer.getvalue().decode(encoding)


def test_escape_sequences_are_shown_and_never_obeyed():
    table = Table("speaker", "label")
    table.add_row(HOSTILE, "1")
    assert printed(HOSTILE) == SHOWN + "\n"
    assert SHOWN in printed(table)
    assert len({len(line) for line in printed(table).splitlines()}) == 1
    assert "\x1b" not in printed(Text(HOSTILE))
    assert printed("José 王", "latin-1") == "José \\u738b\n"


def test_no_control_character_is_left_in_any_text():
    generator = random.Random(0)
    for _ in range(200):
        text = "".join(chr(generator.randrange(0xA0)) for _ in range(20))
        assert printable(text).replace("\n", "").replace("\t", "").isprintable()


def test_a_read_only_disk_ends_in_one_line(capsys):
    with pytest.raises(typer.Exit) as ended, clean_exit():
        raise OSError(errno.EROFS, "Read-only file system", "/data/run/trials.csv")
    assert ended.value.exit_code == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "/data/run/trials.csv" in line
    assert "Read-only" in line


def test_sigterm_ends_in_one_line_and_the_callers_handler_returns(capsys):
    before = signal.getsignal(signal.SIGTERM)
    with pytest.raises(typer.Exit) as ended, clean_exit(resumable=True):
        signal.raise_signal(signal.SIGTERM)
    assert ended.value.exit_code == 143
    (line,) = capsys.readouterr().err.splitlines()
    assert "SIGTERM" in line
    assert "To resume: depool-ray" in line
    assert signal.getsignal(signal.SIGTERM) is before
