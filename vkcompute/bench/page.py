"""A report as one page of HTML, with no script and nothing to fetch. All text is escaped unless it is `_Markup`."""

import functools
import html
from collections.abc import Callable, Iterable, Iterator

from vkcompute.base.display import Table
from vkcompute.bench import _charts, summary
from vkcompute.bench.results import PeerResult, Result
from vkcompute.bench.stored import Report
from vkcompute.bench.summary import rate
from vkcompute.bench.tables import (
    CALL_NOTE,
    LAUNCH_NOTE,
    REPLAY_NOTE,
    SCALING_NOTE,
    milliseconds,
    percent,
    scaling_rows,
    speed_up,
    work_of,
)

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c1c1c; background: #fff; max-width: 78em; margin: 2em auto;
  padding: 0 1em }
h2 { margin: 2em 0 .2em } p { color: #555; max-width: 52em; margin: .3em 0 .8em }
nav a { margin-right: 1em; white-space: nowrap }
.wide { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .15em 1.2em .15em 0; text-align: left; border-bottom: 1px solid #eee; white-space: nowrap }
.prose { display: block; min-width: 17em; white-space: normal } small { display: block; color: #555 }
.bar { display: inline-flex; width: 6em; height: .8em; margin-right: .5em; background: #f2f2f2 }
.good { color: #0a6b3d } .bad { color: #b3001b; font-weight: 600 }
.key { display: inline-block; width: .8em; height: .8em; margin-right: .3em }
.summary { display: flex; flex-wrap: wrap; gap: 1em 4em; margin: 1.2em 0 1.8em; align-items: start }
.summary > div { max-width: 100% } .summary p { max-width: 26em } .number { display: block; text-align: right }
.absent { color: #767676 }
figure { display: inline-block; margin: .5em 1em .5em 0 } svg { max-width: 100%; height: auto }
@media (max-width: 50em) { body { font-size: 13px } .bar { width: 3em } }
"""
_BEYOND_CEILINGS = (
    " Searches and ray tracing are bound by neither."
    " A filter is credited with the direct sum's work, so one that goes by Fourier transforms can pass 100%."
)
_TRANSFER, _KERNEL = "#b9b9b9", "#333333"


class _Markup(str):
    pass


def _tag(name: str, *content: object, **attributes: str) -> _Markup:
    listed = "".join(f' {key.rstrip("_")}="{html.escape(value)}"' for key, value in attributes.items())
    inner = "".join(part if isinstance(part, _Markup) else html.escape(str(part)) for part in content)
    return _Markup(f"<{name}{listed}>{inner}</{name}>")


def _table(headings: Iterable[str], rows: Iterable[Iterable[object]]) -> _Markup | None:
    """Without its empty columns."""
    columns = [column for column in zip(headings, *rows, strict=True) if any(column[1:])]
    lines = (
        _tag("tr", *(_tag("td" if at else "th", x) for x in row)) for at, row in enumerate(zip(*columns, strict=True))
    )
    return _tag("div", _tag("table", *lines), class_="wide") if columns else None


def _prose(text: str) -> _Markup:
    """In a cell, where nothing else is wrapped."""
    return _tag("span", text, class_="prose")


def _bar(label: str, *parts: tuple[float, str]) -> _Markup:
    pieces = (_tag("span", style=f"width:{min(share, 1):.1%};background:{color}") for share, color in parts)
    return _tag("span", _tag("span", *pieces, class_="bar"), label)


def _legend(colors: dict[str, str]) -> _Markup:
    swatches = {name: _tag("span", class_="key", style=f"background:{color}") for name, color in colors.items()}
    return _tag("p", *(_tag("span", swatch, f"{name}\u2003") for name, swatch in swatches.items()))


def _verdict(result: Result) -> _Markup:
    if not result.ok:
        return _tag("span", _prose(f"FAILED: {result.detail}"), class_="bad")
    return _tag("span", "✓" if result.error is None else f"✓ {result.error:.2g}", class_="good")


def _tolerance(result: Result) -> str:
    return "" if result.tolerance is None else f"{result.tolerance:.2g}"


def _sizes(found: dict[str, Result]) -> list[str]:
    devices: dict[str, list[str]] = {}
    for device, result in found.items():
        devices.setdefault(work_of(result), []).append(device)
    return [f"{size} on {', '.join(ids)}" if len(devices) > 1 else size for size, ids in devices.items()]


def _beside(ours: float | None, peer: PeerResult | None, theirs: float | None) -> _Markup | str:
    if not (ours and peer and theirs):
        return ""
    ratio = _tag("b", speed_up(theirs, ours), class_="good" if theirs >= ours else "bad")
    return _tag("span", ratio, f" {milliseconds(ours)} against {milliseconds(theirs)}", _tag("small", peer.name))


def _calls_beside(result: Result) -> _Markup | str:
    return _beside(result.call_ms, best := result.best_call_peer, best.call_ms if best else None)


def _replays_beside(result: Result) -> _Markup | str:
    return _beside(result.replayed_ms, best := result.best_peer, best.ms if best else None)


def _transfers(result: Result) -> _Markup | str:
    moving, kernel = (result.upload_ms or 0) + (result.download_ms or 0), result.device_ms or 0
    if result.clock != "device" or not kernel:
        return ""
    shares = (moving / (moving + kernel), _TRANSFER), (kernel / (moving + kernel), _KERNEL)
    return _bar(f"{milliseconds(moving)} + {milliseconds(kernel)}", *shares)


def _figures(table: Table) -> _Markup | None:
    """One of the summary's tables."""

    def cell(heading: str, text: object) -> _Markup | str:
        kind = {summary.FAILED: "number bad", summary.NOT_OFFERED: "number absent"}.get(str(text), "number")
        return _tag("span", text, class_=kind) if text and heading.startswith(">") else str(text)

    headings = [cell(heading, heading.removeprefix(">")) for heading in table.headings]
    return _table(headings, (map(cell, table.headings, row) for row in table.rows))


def _summary(report: Report) -> Iterator[_Markup]:
    yield _tag("p", f"{report.date}. {summary.verdict(report)}" if report.date else summary.verdict(report))
    yield from (_tag("p", failure, class_="bad") for failure in summary.failures(report))
    yield from (_tag("p", caution) for caution in summary.cautions(report))
    apis = [part for caption, table in summary.apis(report) for part in (_tag("p", caption), _figures(table))]
    yield _tag("div", _figures(summary.ceilings(report)) or "", _tag("div", *apis), class_="summary")


def _sections(report: Report) -> Iterator[tuple[str, str, list[_Markup | None]]]:
    """Each one's title, what it shows, and its parts. One whose last part is missing is left out."""
    machine, ids, cases = report.machine, report.device_ids, report.by_case()
    colors = {device: _charts.COLORS[at % len(_charts.COLORS)] for at, device in enumerate(ids)}

    def matrix(cell: Callable[[Result], str], **shared: Callable[[Result], str]) -> _Markup | None:
        """A column for each device, and then one for each of `shared`, which seldom differ between them.

        A row says its size, and each device's if they differ.
        """
        rows = []
        for name, found in cases.items():
            if any(cells := [cell(found[each]) if each in found else "" for each in ids]):
                more = ("; ".join(dict.fromkeys(filter(None, map(text, found.values())))) for text in shared.values())
                rows.append([_tag("span", name, *(_tag("small", size) for size in _sizes(found))), *cells, *more])
        return _table(["case", *ids, *shared], rows)

    def timed(time: str, spread: str, result: Result) -> _Markup | str:
        if not (ms := getattr(result, time)):
            return ""
        longest = max(getattr(each, time) or 0 for each in cases[result.case].values() if each.shape == result.shape)
        label = f"{milliseconds(ms)} ({percent(getattr(result, spread) or 0)})"
        return _bar(label, (ms / longest, colors[result.device]))

    def ceiling(result: Result) -> _Markup | str:
        share = result.ceiling_share
        rates = [
            f"{rate(value)} {unit}" for value, unit in ((result.gb_s, "GB/s"), (result.gflop_s, "GFLOP/s")) if value
        ]
        label = ", ".join([f"{percent(share)} {result.ceiling}", *rates])
        return _bar(label, (share, colors[result.device])) if share else ""

    libraries = ", ".join(f"{name} {version}" for name, version in machine.libraries.items())
    devices = ([device.id, device.name, device.driver] for device in machine.devices)
    host = f"{machine.system}, {machine.processor}, {machine.cores} cores. Python {machine.python}, {libraries}."
    yield "Machine", host, [_table(["device", "name", "driver"], devices) or _Markup()]
    note = "The fastest other library's call over ours, and both in ms, in the same run. Its answer was checked too."
    yield "Peers", f"{note} {CALL_NOTE}", [matrix(_calls_beside)]
    medians = "Medians in ms, and their spread. Bars compare results of one size."
    note = LAUNCH_NOTE if report.shader else CALL_NOTE
    yield "Calls by API", f"{note} {medians}", [matrix(functools.partial(timed, "call_ms", "call_spread"))]
    yield "Replayed by API", f"{REPLAY_NOTE} {medians}", [matrix(functools.partial(timed, "replayed_ms", "spread"))]
    note = "The fastest other library's time on the device over our replay's, and both in ms."
    yield "Replayed beside peers", note, [matrix(_replays_beside)]
    plots = [_tag("figure", _tag("figcaption", title), _Markup(plot)) for title, plot in _charts.by_size(report)]
    note = "Calls are solid lines, and replayed times dashed. Both axes are logarithmic."
    yield "Time by size", note, [_legend(colors), _tag("div", *plots) if plots else None]
    legend = _legend({"upload and download": _TRANSFER, "kernels, replayed": _KERNEL})
    yield "Transfers", "In ms. Data that stays on the device pays for no transfer.", [legend, matrix(_transfers)]
    note = "The replayed work's share of the measured copy or FMA rate, whichever is nearer."
    note += "" if report.shader else _BEYOND_CEILINGS
    yield "Share of the ceiling", note, [matrix(ceiling)]
    note = "In ms, with whatever the driver had in its cache. It is part of no other time."
    yield "Compiling", note, [matrix(lambda result: milliseconds(result.compile_ms))]
    basis = "the expected answer or the other devices" if report.shader else "the float64 reference"
    note = f"Each result's worst error against {basis}, at the size that was timed."
    yield "Agreement", note, [matrix(_verdict, tolerance=_tolerance)]
    lacking = ([each.case, each.device, _prose(each.detail)] for each in report.not_run)
    note = f"These devices lack what the {'shader needs' if report.shader else 'case measures'}."
    yield "Not run", note, [_table(["case", "device", "reason"], lacking)]
    trials = _table(
        ["trial", "device", "check", "base ms", "ms", "ratio", "host memory", "work"],
        ([*figures, _prose(work)] for *figures, work in scaling_rows(report.scaling)),
    )
    yield "Scaling", SCALING_NOTE, [trials]


def page(report: Report) -> str:
    sections = [section for section in _sections(report) if section[2][-1] is not None]
    names = ", ".join(dict.fromkeys(device.name for device in report.machine.devices)) or "no device"
    links = (_tag("a", title, href=f"#part-{at}") for at, (title, _, _) in enumerate(sections))
    body = [
        _tag("h1", title := f"{report.shader or 'vkcompute'} on {names}"),
        *_summary(report),
        _tag("nav", *(_Markup(f"{link} ") for link in links)),
    ]
    for at, (heading, note, parts) in enumerate(sections):
        body += [_tag("h2", heading, id=f"part-{at}"), _tag("p", note), *filter(None, parts)]
    meta = _Markup('<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">')
    head = _tag("head", meta, _tag("title", title), _tag("style", _Markup(_STYLE)))
    return f"<!doctype html>\n{_tag('html', head, _tag('body', *body), lang='en')}\n"
