"""Tables as LaTeX. A file compiles by itself, and through \\input with no package loaded."""

import re
import unicodedata

from depool_ray.report.blocks import Table

ROWS_A_PAGE = 32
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
}
ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030c\u0327", "`'^~\"vc", strict=True))
# \section exists only once a document class is loaded. A wide table shrinks where graphicx is.
OPENING = r"""\ifdefined\section\let\depoolend\relax\else
\documentclass{article}\usepackage[landscape,margin=12mm]{geometry}\usepackage{graphicx}
\begin{document}\pagestyle{empty}\def\depoolend{\end{document}}\fi
\providecommand\depoolfit[1]{\sbox0{#1}\ifdefined\resizebox\ifdim\wd0>\linewidth
\sbox0{\resizebox{\linewidth}{!}{#1}}\fi\fi\usebox0}"""


def latex_text(table: Table, caveats: list[str]) -> str:
    lines = []
    for heading, rows in table.groups().items():
        if heading:
            width = len(table.columns)
            lines.append(rf"\multicolumn{{{width}}}{{l}}{{\textit{{{escape(heading)}}}}} \\")
        lines += [_row(cells) for cells in rows]
    pages = [lines[start : start + ROWS_A_PAGE] for start in range(0, len(lines), ROWS_A_PAGE)]
    floats = []
    for number, page in enumerate(pages):
        caption = f"{table.title}, continued." if number else f"{table.title}. {table.note}"
        layout = "".join("l" if left else "r" for left in table.flush_left)
        parts = [
            r"\begin{table}[htbp]\centering\footnotesize",
            rf"\caption{{{escape(' '.join([caption, *caveats]))}}}\medskip",
            rf"\depoolfit{{\begin{{tabular}}{{{layout}}}\hline",
            _row(list(table.columns)) + r" \hline",
            *page,
            r"\hline\end{tabular}}\end{table}",
        ]
        floats.append("\n".join(parts))
    return "\n".join([OPENING, "\n\\clearpage\n".join(floats), "\\depoolend\n"])


def escape(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", "".join(map(_character, unicodedata.normalize("NFC", text))))


def _row(cells: list[str]) -> str:
    return " & ".join(re.sub(r"(?<![^ (])-(?=0\.\d)", "$-$", escape(c)) for c in cells) + r" \\"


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
