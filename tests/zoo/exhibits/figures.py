"""Figures and widgets."""

from zoo.exhibit import Exec, Exhibit, Export, Try

EXHIBITS = [
    Exhibit(
        "inline figures",
        setup=[
            "%matplotlib inline",
            "import matplotlib.pyplot as plt; x = [1, 4, 9]",
            "plt.figure(figsize=(2, 1)); plt.plot(x);",
        ],
        known=["x"],
        tries=[Try("plt.figure(figsize=(2, 1)); plt.plot(x); len(plt.gca().lines)")],
        probes=["plt.get_fignums()"],
        next_cells=["plt.figure(figsize=(2, 1)); plt.plot(x[::-1]);"],
    ),
    Exhibit(
        "an open figure",
        setup=[
            """
            %matplotlib agg
            import io, matplotlib.pyplot as plt
            fig, ax = plt.subplots(figsize=(2, 1)); ax.set_title("Dose")
            (line,) = ax.plot([1, 4, 9])
            sizes = set()
            def save():
                fig.savefig(file := io.BytesIO(), dpi=150, format="png")
                return file.getvalue()[16:24].hex(), len(file.getvalue())
            """
        ],
        foreign=["fig"],
        other=["ax", "line"],
        exports=[Export("fig", "png", holds="PNG"), Export("fig", "svg", holds="<svg")],
        work="sizes.add(save())",
        tries=[
            Try("print(plt.gca().get_title(), len(plt.gca().lines)); plt.close('all')"),
            Try("line.set_ydata([0, 0, 0]); print(ax.lines[0].get_ydata()); plt.close(fig)"),
            Try("print(plt.gcf() is fig, plt.get_fignums()); plt.close('all')"),
        ],
        undos=["line.set_ydata([0, 0, 0]); ax.set_title('Other'); ax.plot([5, 5])"],
        probes=["sizes, fig.dpi, plt.get_fignums(), ax.get_title(), list(line.get_ydata())"],
        next_cells=["save()"],
    ),
    Exhibit(
        "widgets",
        setup=[
            """
            import ipywidgets
            from tqdm.auto import tqdm
            slider = ipywidgets.IntSlider(3); moves = []
            slider.observe(lambda change: moves.append(change["new"]), "value")
            display(slider)
            """
        ],
        known=["moves"],
        foreign=["slider"],
        tries=[
            Try("slider.value = 5; moves", refusable=["copies"], naming="slider"),
            Try("slider = None; moves"),
        ],
        execs=[Exec("for step in tqdm(range(3)): pass", agent_sees="100%")],
        probes=["slider.value, moves, slider.comm is None"],
        next_cells=["slider.value += 1; moves"],
    ),
    Exhibit(
        "a theme",
        setup=[
            """
            import matplotlib.pyplot as plt, seaborn as sns
            sns.set_theme(font_scale=1.5); palette = sns.color_palette()
            """
        ],
        other=["palette"],
        tries=[
            Try("plt.rcParams['font.size']"),
            Try("plt.rcParams['font.size'] = 5; plt.rcParams['axes.facecolor']"),
        ],
        probes=["plt.rcParams['font.size']"],
    ),
]
