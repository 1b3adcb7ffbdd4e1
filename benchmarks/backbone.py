"""How well the motion decoder grounds a large backbone's bodies, on the synthetic benchmark's clips.

python benchmarks/backbone.py [MOCAP]
"""

import sys
from pathlib import Path

import numpy as np

from unicon3r_cli.backends.human3r.observer import Observer
from unicon3r_cli.core.options import Options
from unicon3r_cli.evaluation import backbone, measures, synthetic
from unicon3r_cli.pipeline import Pipeline

if __name__ == "__main__":
    clips = synthetic.clips(Path(sys.argv[1]) if len(sys.argv) > 1 else None)
    pipelines = {contact: Pipeline(model="human3r-672s", contact=contact) for contact in (False, True)}
    scores = {contact: [] for contact in pipelines}
    for number, clip in enumerate(clips):
        video = clip()
        predictions = list(backbone.predictions(video, np.random.default_rng(number)))
        for contact, pipeline in pipelines.items():
            evidence = map(Observer(None, None, contact), predictions)
            scores[contact].append(synthetic.score(pipeline.build(evidence, Options(), {}), video, by_order=True))
    raw, corrected = map(measures.pooled, scores.values())
    for name, title in measures.MEASURES.items():
        print(f"| {title} | {raw.get(name, np.nan):.3g} | {corrected.get(name, np.nan):.3g} |")
