"""Plotly, Altair and Bokeh charts and styled tables: as an image or in words, never as a script."""

from __future__ import annotations

import importlib
import io
import sys
from contextlib import ExitStack, suppress
from html.parser import HTMLParser
from typing import Any, Mapping

from .kinds import base_named, dotted
from .previews import join, shorten
from .static import attributes

_LIBRARIES = {
    "plotly.BaseFigure": "Plotly",
    "altair.TopLevelMixin": "Altair",
    "bokeh.LayoutDOM": "Bokeh",
    "pandas.Styler": "styled",
}
_PLOTLY = "application/vnd.plotly.v1+json"
_SCRIPTS = ("application/javascript", "application/vnd.bokehjs", "application/vnd.holoviews")
_SCREEN_DPI = 96


def library_of(value: object) -> str | None:
    base = base_named(type(value), _LIBRARIES)
    return _LIBRARIES[dotted(base)] if base else None


def _title(holder: Any) -> str:
    title = holder.get("title") if type(holder) is dict else None
    title = title.get("text") if type(title) is dict else title
    return title if type(title) is str else ""


def _words(library: str, title: str, parts: list[str], axes: Mapping[str, object]) -> str:
    named = "".join(f"; {axis}: {name}" for axis, name in axes.items() if name)
    heading = f" {shorten(title, 100)!r}" if title else ""
    return shorten(f"<{library} chart{heading}: {join(parts, 300) or 'empty'}{named}>", 600)


def _plotly_words(traces: Any, layout: Any) -> str:
    parts = [f"{t.get('type', 'scatter')} {t.get('name') or ''}".strip() for t in traces[:50]]
    axes = {axis: _title(layout.get(f"{axis}axis")) for axis in "xy"}
    return _words("Plotly", _title(layout), parts, axes)


def _altair_words(chart: Any) -> str:
    spec = chart.to_dict(validate=False, ignore=["data"], context={"top_level": False})
    views, marks, axes = [spec], [], {}
    for view in views:
        views += [
            part for key in ("layer", "hconcat", "vconcat", "concat") for part in view.get(key, ())
        ]
        views += [view["spec"]] if "spec" in view else []
        mark = view.get("mark")
        marks += [mark["type"] if type(mark) is dict else mark] if mark else []
        encodings = view.get("encoding", {}).items()
        axes.update(
            {name: e.get("field") or e.get("aggregate") for name, e in encodings if type(e) is dict}
        )
    return _words("Altair", _title(spec), marks, axes)


def _bokeh_words(layout: Any) -> str:
    models = sorted(layout.references(), key=lambda model: (len(model.id), model.id))
    glyphs = [type(m.glyph).__name__.lower() for m in models if type(m).__name__ == "GlyphRenderer"]
    axes = {a: getattr(getattr(layout, f"{a}axis", None), "axis_label", None) for a in "xy"}
    title = getattr(getattr(layout, "title", None), "text", "")
    return _words("Bokeh", str(title), glyphs, axes)


def in_words(chart: Any) -> str:
    library = library_of(chart)
    with suppress(Exception):  # It rests on what each library keeps where.
        if library == "Plotly":
            return _plotly_words(attributes(chart)["_data"], attributes(chart)["_layout"])
        if library == "styled":
            return f"<Styled table. Its data, without the styles:>\n{chart.data!r}"
        return _altair_words(chart) if library == "Altair" else _bokeh_words(chart)
    return f"<{library} chart>"


def as_image(chart: Any, file_format: str, dpi: float | None = None) -> bytes:
    """Raises if the kernel lacks the library's own converter."""
    library, scale = library_of(chart), (dpi or _SCREEN_DPI) / _SCREEN_DPI
    if library == "Plotly" or type(chart) is dict:
        return bytes(sys.modules["plotly.io"].to_image(chart, file_format, scale=scale))
    if library == "Altair":
        file = io.StringIO() if file_format == "svg" else io.BytesIO()
        chart.save(file, format=file_format, scale_factor=scale)
        image = file.getvalue()
        return image.encode() if isinstance(image, str) else image
    raise ValueError("only a browser can draw it")


def as_page(chart: Any) -> str:
    library = library_of(chart)
    if library == "Bokeh":  # Without a document of its own, the chart would join the page's.
        return str(importlib.import_module("bokeh.embed").file_html(chart, "cdn", _always_new=True))
    with ExitStack() as no_limit:
        if library == "Altair":
            no_limit.enter_context(sys.modules["altair"].data_transformers.disable_max_rows())
        if library != "styled":
            return str(chart.to_html())
        rows, columns = (size + 1 for size in chart.data.shape)
        limit = ("styler.render.max_elements", rows * columns * 2)
        no_limit.enter_context(sys.modules["pandas"].option_context(*limit))
        return str(chart.to_html(doctype_html=True, max_rows=rows, max_columns=columns))


class _Words(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []

    def handle_data(self, data: str) -> None:
        if data.strip() and not self.cdata_elem:  # Not in a script or a style.
            self.pieces.append(" ".join(data.split()))

    def handle_endtag(self, tag: str) -> None:
        self.pieces += ["\n"] * (tag in ("tr", "p", "div", "li", "h1", "h2", "h3"))


def visible_text(page: str) -> str:
    words = _Words()
    words.feed(page)
    lines = " ".join(words.pieces).split("\n")
    return "\n".join(filter(None, map(str.strip, lines)))


def _with_image(chart: Any, words: str) -> dict[str, Any]:
    with suppress(Exception):
        return {"text/plain": words, "image/png": as_image(chart, "png")}
    return {"text/plain": words}


def forms_of(chart: Any) -> dict[str, Any]:
    return _with_image(chart, in_words(chart))


def without_scripts(data: Mapping[str, Any], may_draw: bool = False) -> dict[str, Any]:
    """The forms of a display, with words in place of what only a browser can show."""
    page = data.get("text/html")
    has_script = type(page) is str and ("<script" in page or 'data-root-id="' in page)
    dropped = [kind for kind in data if kind.startswith((_PLOTLY, *_SCRIPTS))]
    if not (dropped or has_script):
        return dict(data)
    kept = {kind: form for kind, form in data.items() if kind not in (*dropped, "text/html")}
    if _PLOTLY in data:
        figure = {"data": data[_PLOTLY].get("data", []), "layout": data[_PLOTLY].get("layout", {})}
        words = _plotly_words(figure["data"], figure["layout"])
        return {**kept, **(_with_image(figure, words) if may_draw else {"text/plain": words})}
    if str(kept.get("text/plain", "<IPython.")).startswith("<IPython."):
        is_a_chart = any(
            mark in (page or "") for mark in ("Plotly.newPlot", "data-root-id", "vegaEmbed")
        )
        words = "<A chart that only a browser can draw>" if is_a_chart else visible_text(page or "")
        kept["text/plain"] = words
    return kept
