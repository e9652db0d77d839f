"""Writing a table as Markdown, CSV and LaTeX. Names that users chose stay text in each."""

import csv
import io
import re
import unicodedata
from pathlib import Path

from bcn.core.files import write_text
from bcn.core.spreadsheets import spreadsheet_text
from bcn.reports.paper_tables import Cell, Table

LATEX_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
}


def write_table(table: Table, stem: Path) -> None:
    for suffix, render in ((".md", to_markdown), (".csv", to_csv), (".tex", to_latex)):
        write_text(stem.with_suffix(suffix), render(table))


def _cell_text(cell: Cell | None) -> str:
    if cell is None:
        return "no report"
    return f"{cell.mm:.2f}" + ("" if cell.deviation_mm is None else f" ± {cell.deviation_mm:.2f}")


def _text_rows(table: Table) -> list[list[str]]:
    body = [[row, *(_cell_text(c.get(row)) for c in table.columns.values())] for row in table.rows]
    return [[table.corner, *table.columns], *body]


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|#&$~])", r"\\\1", " ".join(text.split()))


def to_markdown(table: Table) -> str:
    header, *body = ("| " + " | ".join(map(_markdown, row)) + " |" for row in _text_rows(table))
    rule = "|---|" + "---:|" * len(table.columns)
    notes = [f"- {_markdown(note)}" for note in table.notes]
    return "\n".join([f"### {_markdown(table.title)}", "", header, rule, *body, "", *notes, ""])


def to_csv(table: Table) -> str:
    """One header row. Deviations get columns of their own, and the title and notes come last."""
    fields: dict[str, list[str]] = {table.corner: [spreadsheet_text(row) for row in table.rows]}
    for heading, cells in table.columns.items():
        for suffix, attribute in (("", "mm"), (", deviation over seeds", "deviation_mm")):
            values = [getattr(cells.get(row), attribute, None) for row in table.rows]
            if any(value is not None for value in values):
                fields[heading + suffix] = ["" if mm is None else f"{mm:.2f}" for mm in values]
    fields["Title"] = [table.title] * len(table.rows)
    fields["Notes"] = [" ".join(table.notes), *[""] * (len(table.rows) - 1)]
    text = io.StringIO()
    csv.writer(text).writerows([fields, *zip(*fields.values(), strict=True)])
    return text.getvalue()


def _latex(text: str) -> str:
    def escape(character: str) -> str:
        # pdfLaTeX stops at letters that its fonts lack, so those are written as code points.
        known = character.isascii() or unicodedata.normalize("NFD", character)[0].isascii()
        plain = character if known and ord(character) < 256 else f"U+{ord(character):04X}"
        return LATEX_ESCAPES.get(character, plain)

    return "".join(map(escape, " ".join(text.split())))


def to_latex(table: Table) -> str:
    """A document that compiles alone; its table environment can be pasted into a paper."""
    header, *body = (" & ".join(map(_latex, row)) + r" \\" for row in _text_rows(table))
    return "\n".join(
        [
            r"\documentclass{article}",
            r"\usepackage[landscape,margin=15mm]{geometry}",
            r"\usepackage{booktabs,graphicx}",
            r"\pagestyle{empty}",
            r"\begin{document}",
            r"\begin{table}",
            rf"\textbf{{{_latex(table.title)}}}\par\medskip",
            rf"\sbox0{{\begin{{tabular}}{{l{'r' * len(table.columns)}}}",
            *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}}",
            r"\resizebox{\ifdim\wd0>\linewidth\linewidth\else\wd0\fi}{!}{\usebox0}\par\medskip",
            *(rf"{{\footnotesize {_latex(note)}\par}}" for note in table.notes),
            r"\end{table}",
            r"\end{document}",
            "",
        ]
    )
