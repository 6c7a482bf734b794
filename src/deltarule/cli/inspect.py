from collections import Counter
from dataclasses import asdict

from deltarule.cli.printing import AsJson, aligned, listed, say, say_json
from deltarule.cli.reading import ModelFile
from deltarule.support.errors import counted
from deltarule.tabular.summaries import (
    columns_as_json,
    columns_by_kind,
    decision,
    importance_rows,
    score_heading,
    score_rows,
)

_MOST_IMPORTANCES = 20


def inspect(model_file: ModelFile, as_json: AsJson = False) -> None:
    """Show what a saved model reads, predicts and is made of."""
    from deltarule.interchange.loading import load

    model = load(model_file)
    decoding, scored = model.decoding, model.evaluation
    classes = [] if decoding.classes is None else decoding.classes.tolist()
    networks = [member.architecture for member in model.members]
    importances = importance_rows(model)
    if as_json:
        say_json(
            {
                "face": model.face,
                "task": decoding.task,
                "targets": decoding.targets,
                "classes": [label if isinstance(label, int | float) else str(label) for label in classes],
                "columns": columns_as_json(model.schema),
                "networks": [{"sizes": each.sizes, "activations": each.activations} for each in networks],
                "shares": model.shares,
                "weights": model.weight_count,
                "epochs": [len(history.loss) for history in model.histories],
                "settings": model.settings,
                "threshold": model.threshold_,
                "feature_importances": dict(importances),
                "scored": scored and asdict(scored),
            }
        )
        return
    shapes = Counter(f"{'-'.join(map(str, each.sizes))} {each.activations[0]}" for each in networks)
    facts = {
        "predicts": decoding.targets,
        "classes": [str(label) for label in classes],
        "decision": list(filter(None, [decision(model)])),
        "exposure": [] if model.exposure is None else [f"one unit of {model.exposure or 'it'}"],
        "networks": [f"{count} × {shape}" for shape, count in shapes.items()],
        "weights": [f"{model.weight_count:,} of {model.members[0].dtype}"],
        "epochs": [str(len(history.loss)) for history in model.histories if history.loss],
        "settings": [f"{name}={value!r}" for name, value in model.settings.items() if value is not None],
    }
    say(f"{model.face}\n{listed({heading: entries for heading, entries in facts.items() if entries})}")
    say(f"Columns:\n{listed(columns_by_kind(model.schema))}")
    if importances:
        shown = importances[:_MOST_IMPORTANCES]
        say(f"Importance ({len(shown)} of {counted(len(model.schema.used), 'column')}):")
        say(aligned((name, f"{share:6.1%}") for name, share in shown))
    if scored:
        say(f"{score_heading(scored)}:\n{aligned(score_rows(scored.scores))}")
