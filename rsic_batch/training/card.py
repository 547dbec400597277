"""The model card."""

from collections import Counter

import yaml

from rsic_batch.inference.info import ModelInfo
from rsic_batch.training.calibrate import ValidationScores
from rsic_batch.training.job import TrainingJob


def model_card(job: TrainingJob, info: ModelInfo, scores: ValidationScores) -> str:
    counts = Counter(example.dataset for example in job.train)
    data = ", ".join(f"{count:,} images of {name}" for name, count in counts.items())
    metrics = list(scores["fusion"])
    rows = [["Decoder", *metrics], ["---"] * (1 + len(metrics))]
    rows += [[f"`{name}`", *(f"{v:.3f}" for v in own.values())] for name, own in scores.items()]
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    author = "written by a model" if job.recipe.writer else "the datasets' own"
    recipe = yaml.safe_dump(job.recipe.model_dump(mode="json", exclude={"card"}), sort_keys=False)
    return f"""# {info.name}

An rsic-batch model for {info.tile_size} px tiles at {info.gsd_m:g} m a pixel.
It was trained on {data}{", starting from another model" if job.source else ""}.
Those images' captions in its gallery are {author}.

Classes: {", ".join(info.classes) or "none"}.

{job.recipe.card}
## Validation

On {len(job.validation):,} held-out images, with a simple tokeniser. The model was calibrated
on these images, so compare models with `rsic evaluate` on a test split.

{table}

## Recipe

```yaml
{recipe}```
"""
