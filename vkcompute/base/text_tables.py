"""A table of text, for a terminal or for a notebook. The first `left` columns are aligned left, and the rest right."""

import html
from collections.abc import Sequence

Row = Sequence[str]


def as_text(headings: Row, rows: Sequence[Row], left: int = 1) -> str:
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]

    def line(row: Row) -> str:
        cells = (cell.ljust(widths[at]) if at < left else cell.rjust(widths[at]) for at, cell in enumerate(row))
        return "  ".join(cells).rstrip()

    return "\n".join(map(line, [headings, *rows]))


def as_html(caption: str, headings: Row, rows: Sequence[Row], left: int = 1) -> str:
    def line(row: Row, tag: str) -> str:
        cells = (
            f'<{tag} style="text-align: {"left" if at < left else "right"}">{html.escape(cell)}</{tag}>'
            for at, cell in enumerate(row)
        )
        return f"<tr>{''.join(cells)}</tr>"

    head = f"<thead>{line(headings, 'th')}</thead>" if headings else ""
    body = "".join(line(row, "td") for row in rows)
    return f"<table><caption>{html.escape(caption)}</caption>{head}<tbody>{body}</tbody></table>"
