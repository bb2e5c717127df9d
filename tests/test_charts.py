"""Charts of Plotly, Altair and Bokeh, styled tables, and figures that a run changes."""

import json
import struct

import pytest

CHARTS = """
import altair as alt, bokeh.io, bokeh.plotting, pandas as pd, plotly.express as px
df = pd.DataFrame({"dose": [1, 2], "effect": [0.123456789012, 4.0]})
pf = px.scatter(df, x="dose", y="effect", title="Response")
ac = alt.Chart(df, title="Bars").mark_bar().encode(x="dose", y="effect")
bf = bokeh.plotting.figure(title="Lines", x_axis_label="dose"); bf.line([1, 2], [3, 4])
styled = df.style.highlight_max()
bokeh.io.output_notebook()
"""


@pytest.mark.full
def test_charts_come_as_images_or_words_and_never_as_scripts(start_session, home):
    session = start_session("charts")
    session.run(CHARTS)
    expected = {
        "pf.update_layout(height=300)": "<Plotly chart 'Response': scatter; x: dose; y: effect>",
        "pf.show()": "<Plotly chart 'Response'",
        "display(ac)": "<Altair chart 'Bars': bar; x: dose; y: effect>",
        "bf": "<Bokeh chart 'Lines': line; x: dose>",
        "bokeh.io.show(bf)": "chart",
        "styled": "0.123457",
    }
    with session.connect() as client:
        for code, words in expected.items():
            for result in (client.execute(code), client.try_code(code)):
                assert result.ok and words in "".join(o.text or "" for o in result.outputs), code
                assert len(result.images) == ("ac" in code)  # Only Altair has its converter here.
                shown = json.dumps([o.data for o in result.outputs if "path" not in o])
                assert "script" not in shown and len(shown) < 1000, code
        session.run("pf.show(); bokeh.io.show(bf); ac")
        seen = client.get_history(cell="last").result_python
        assert "Response" in seen["output"] and "script" not in json.dumps(seen["output"])
        listed = [output.text.partition(":")[0] for output in client.get_plots().outputs]
        assert listed[-3:] == ["pf", "ac", "bf"]
    for name, holds in {"pf": "Response", "ac": "Bars", "bf": "Lines", "styled": "yellow"}.items():
        assert session.jk("export", name, f"{name}.html").returncode == 0
        assert holds in (home / f"{name}.html").read_text()
    session.run(
        "rows = pd.DataFrame({'n': range(6000)}); many = alt.Chart(rows).mark_point()\n"
        "pd.set_option('styler.render.max_elements', 100); long = rows.style\n"
        "fresh = bokeh.plotting.figure(); fresh.line([1], [2]);"
    )
    for name in ("many", "long"):
        assert session.jk("export", name, f"{name}.html").returncode == 0
        assert "5999" in (home / f"{name}.html").read_text()
    assert session.jk("export", "fresh", "fresh.html").returncode == 0
    assert session.value("fresh.document is None")
    assert session.jk("export", "ac", "ac.pdf").returncode == 0
    assert (home / "ac.pdf").read_bytes().startswith(b"%PDF")
    refused = session.jk("export", "pf", "pf.png")
    assert refused.returncode == 2 and "as .html" in refused.stderr


def test_a_run_that_changes_a_figure_returns_its_picture(local_session):
    local_session.run("%matplotlib agg\nimport matplotlib.pyplot as plt\nfig, ax = plt.subplots()")
    with local_session.connect() as client:
        assert len(client.execute("ax.plot([1, 2]);").images) == 1
        assert client.execute("len(ax.lines)").images == []
        assert len(client.execute("plt.title('Trend');").images) == 1
        assert client.undo().ok and local_session.value("ax.get_title()") == ""
        local_session.run("%matplotlib inline\nfig, ax = plt.subplots()")
        assert len(client.execute("ax.set_title('Closed by now');").images) == 1
        assert len(client.execute("ax.set_title('Shown once'); fig").images) == 1


def test_pdf_html_and_dpi(one_session, home):
    one_session.run(
        "import matplotlib.figure, pandas as pd\nfig = matplotlib.figure.Figure(); fig.gca()\n"
        "df = pd.DataFrame({'<b>': [0.123456789012]})"
    )
    widths = []
    for dpi in (50, 200):
        assert one_session.jk("export", "fig", f"{dpi}.png", "--dpi", dpi).returncode == 0
        widths += struct.unpack(">I", (home / f"{dpi}.png").read_bytes()[16:20])
    assert widths[1] == pytest.approx(4 * widths[0], rel=0.05)
    for name, file in [("fig", "fig.pdf"), ("fig", "fig.html"), ("df", "df.html")]:
        assert one_session.jk("export", name, file).returncode == 0
    assert (home / "fig.pdf").read_bytes().startswith(b"%PDF")
    assert "<svg" in (home / "fig.html").read_text()
    assert "<td>&lt;b&gt;</td></tr>\n<tr><td>0.123456789012</td>" in (home / "df.html").read_text()
    assert "--dpi is for" in one_session.jk("export", "df", "df.csv", "--dpi", 100).stderr
