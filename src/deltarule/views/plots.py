"""The look that all plots share, learning curves, and a figure as HTML that works offline."""

from collections.abc import Sequence
from html import escape

import plotly.graph_objects as go

from deltarule.history import History

BLUE, ORANGE, GREY = "#2a6fbb", "#e07b28", "#8a8f98"

# Plotly's own set of buttons has one that uploads the chart.
_CONTROLS = {"displaylogo": False, "modeBarButtons": [["toImage", "zoom2d", "pan2d", "resetScale2d"]]}


def label(text: object) -> str:
    """Users' text for a plot. Plotly reads tags in labels, and `%{…}` in hover text."""
    return escape(str(text), quote=False).replace("%{", "%&#123;")


def figure(x_title: str, y_title: str) -> go.Figure:
    return go.Figure(
        layout={
            "template": "simple_white",
            "font": {"family": "system-ui, sans-serif", "size": 13},
            "margin": {"l": 60, "r": 20, "t": 40, "b": 50},
            "height": 400,
            "legend": {"orientation": "h", "y": 1.02, "yanchor": "bottom"},
            "xaxis": {"title": label(x_title), "automargin": True},
            "yaxis": {"title": label(y_title), "automargin": True},
        }
    )


def learning_curves(histories: Sequence[History]) -> go.Figure:
    """The loss by epoch, with a pair of lines for each network and a dot at the epoch that was kept."""
    plot = figure("epoch", "loss")
    for index, history in enumerate(histories):
        curves = ("training", history.loss, BLUE), ("validation", history.validation_loss, ORANGE)
        for name, curve, colour in curves:
            if curve:
                line = {"color": colour, "width": 2 if len(histories) == 1 else 1}
                shown = {"name": name, "legendgroup": name, "showlegend": index == 0}
                plot.add_scatter(x0=1, y=curve, mode="lines", line=line, **shown)
        if history.best_epoch is not None and history.validation_loss:
            at = {"x": [history.best_epoch + 1], "y": [history.validation_loss[history.best_epoch]]}
            shown = {"name": "kept", "legendgroup": "kept", "showlegend": index == 0}
            plot.add_scatter(**at, mode="markers", marker={"color": "black", "size": 7}, **shown)
    losses = [loss for history in histories for loss in history.loss]
    if losses and 0 < min(losses) < max(losses) / 10:
        plot.update_yaxes(type="log", dtick="D2", minorloglabels="complete")
    return plot


def as_html(figures: Sequence[go.Figure]) -> list[str]:
    """A piece of HTML for each figure. The first carries the plotting library."""
    return [
        plot.to_html(full_html=False, include_plotlyjs=index == 0, config=_CONTROLS)
        for index, plot in enumerate(figures)
    ]
