"""Tables as CSV and as LaTeX, in which users' text stays text.

A LaTeX file compiles by itself, and through \\input with no package loaded.
"""

import re
import unicodedata

import pandas as pd

from depool_ray.report.blocks import ResultTable

FORMULA = re.compile(r"'*[=+\-@\t\r]")
ROWS_A_PAGE = 32
PROSE_ROWS_A_PAGE = 12
COLUMN_TYPES = {"number": "r", "name": "l", "prose": "p{8cm}"}
PLAIN = re.compile(r"[A-Za-z0-9 .,/()]*")
MINUS = re.compile(r"(?<![^ (])-(?=\d+\.\d)")
SYMBOLS = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    # After the \\ that ends a row, these would be read as its arguments.
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\`{}",
    '"': "''",
    "±": r"$\pm$",
    "≤": r"$\leq$",
}
ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030c\u0327", "`'^~\"vc", strict=True))
# \section exists only once a document class is loaded. A wide table shrinks where graphicx is.
OPENING = r"""\ifdefined\section\let\depoolend\relax\else
\documentclass{article}\usepackage[landscape,margin=12mm]{geometry}\usepackage{graphicx}
\begin{document}\pagestyle{empty}\def\depoolend{\end{document}}\fi
\providecommand\depoolfit[1]{\sbox0{#1}\ifdefined\resizebox\ifdim\wd0>\linewidth
\sbox0{\resizebox{\linewidth}{!}{#1}}\fi\fi\usebox0}"""


def csv_text(frame: pd.DataFrame) -> str:
    """Return `frame` as CSV: numbers unrounded, booleans as true and false, and no formulas."""
    cells = frame.rename(columns=_cell)
    for name, column in cells.items():
        if pd.api.types.is_bool_dtype(column) or not pd.api.types.is_numeric_dtype(column):
            cells[name] = column.astype(object).map(_cell, na_action="ignore")
    return cells.to_csv(index=False, lineterminator="\n")


def _cell(value: object) -> object:
    if isinstance(value, str):
        # An apostrophe makes a spreadsheet show the text, and not run it.
        return f"'{value}" if FORMULA.match(value) else value
    return str(value).lower() if pd.api.types.is_bool(value) else value


def latex_text(table: ResultTable, caveats: list[str]) -> str:
    """Return `table` as LaTeX, one float for each page, with the caveats in every caption."""
    lines = []
    for heading, rows in table.groups().items():
        if heading:
            width = len(table.columns)
            lines.append(rf"\multicolumn{{{width}}}{{l}}{{\textit{{{escape(heading)}}}}} \\")
        lines += [_row(cells) for cells in rows]

    layout = "".join(COLUMN_TYPES[alignment] for alignment in table.alignments)
    rows_a_page = PROSE_ROWS_A_PAGE if "prose" in table.alignments else ROWS_A_PAGE
    floats = []
    for start in range(0, len(lines), rows_a_page):
        caption = f"{table.title}, continued." if start else f"{table.title}. {table.note}"
        parts = [
            r"\begin{table}[htbp]\centering\footnotesize",
            rf"\caption{{{escape(' '.join([caption, *caveats]))}}}\medskip",
            rf"\depoolfit{{\begin{{tabular}}{{{layout}}}\hline",
            _row(list(table.columns)) + r" \hline",
            *lines[start : start + rows_a_page],
            r"\hline\end{tabular}}\end{table}",
        ]
        floats.append("\n".join(parts))
    return "\n".join([OPENING, "\n\\clearpage\n".join(floats), "\\depoolend\n"])


def escape(text: str) -> str:
    """Return LaTeX that prints `text` as it is."""
    if PLAIN.fullmatch(text):
        return text
    escaped = "".join(map(_character, unicodedata.normalize("NFC", text)))
    # Two hyphens in a row would be set as a dash.
    return re.sub(r"-(?=-)", "-{}", escaped)


def _row(cells: list[str]) -> str:
    return " & ".join(MINUS.sub("$-$", escape(cell)) for cell in cells) + r" \\"


def _character(character: str) -> str:
    if character in SYMBOLS:
        return SYMBOLS[character]
    if not character.isprintable():
        return " "
    if character.isascii():
        return character
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and len(marks) == 1 and marks[0] in ACCENTS:
        return f"\\{ACCENTS[marks[0]]}{{{letter}}}"
    # pdfLaTeX stops at a character that it has no font for; XeLaTeX and LuaLaTeX do not.
    return rf"{{\ifdefined\Umathcode {character}\else[U+{ord(character):04X}]\fi}}"
