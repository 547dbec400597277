"""The parts of pycocoevalcap that run on Java: its tokeniser, METEOR and SPICE."""

import json
import os
import shutil
import subprocess
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.spice import spice as spice_wrapper
from pycocoevalcap.tokenizer import ptbtokenizer

from rsic_batch.evaluation.estimate import (
    Corpus,
    Floats,
    Scores,
    Unavailable,
    estimate,
    estimate_mean,
)

CORENLP_JARS = ("stanford-corenlp-3.6.0.jar", "stanford-corenlp-3.6.0-models.jar")


def ptb_tokens(texts: Sequence[str]) -> list[str]:
    """What pycocoevalcap's `PTBTokenizer` gives.

    Its jar is run from here because its wrapper writes into site-packages, ignores a failure,
    and lets a carriage return shift all later captions onto the wrong images.
    """
    jar = Path(ptbtokenizer.__file__).with_name(ptbtokenizer.STANFORD_CORENLP_3_4_1_JAR)
    arguments = ["edu.stanford.nlp.process.PTBTokenizer", "-preserveLines", "-lowerCase"]
    lines = "".join(" ".join(text.split()) + "\n" for text in texts)
    tokenised = _java([jar], arguments, lines).split("\n")[:-1]
    if len(tokenised) != len(texts):
        raise Unavailable(f"the tokeniser gave {len(tokenised)} lines for {len(texts)} captions")
    return [
        " ".join(word for word in line.split(" ") if word not in ptbtokenizer.PUNCTUATIONS)
        for line in tokenised
    ]


def meteor(corpus: Corpus) -> Scores:
    """Corpus METEOR is no mean of the images' scores, so their match counts are resampled."""
    _require_java()
    scorer = Meteor()
    try:
        return {
            system: estimate(
                _meteor_counts(scorer, captions, corpus.references), partial(_meteor_of, scorer)
            )
            for system, captions in corpus.captions.items()
        }
    except (OSError, ValueError, IndexError) as error:
        raise Unavailable("Java stopped while scoring; METEOR needs 2 GB of memory") from error


def _meteor_counts(scorer: Meteor, captions: list[str], references: list[list[str]]) -> Floats:
    """Each row is both lengths, the matches by kind, the chunks, and both counts of matches."""
    lines = map(scorer._stat, captions, references)
    counts = np.array([line.split() for line in lines], dtype=np.float64)
    # METEOR's own sum leaves out the one chunk of a caption that matches whole.
    whole = (counts[:, :2] == counts[:, -2:]).all(axis=1) & (counts[:, -3] == 1)
    counts[whole, -3] = 0
    return counts


def _meteor_of(scorer: Meteor, totals: Floats) -> Floats:
    request = " ||| ".join(["EVAL", *(" ".join(map(str, row)) for row in totals)])
    scorer.meteor_p.stdin.write(f"{request}\n".encode())
    scorer.meteor_p.stdin.flush()
    replies = [float(scorer.meteor_p.stdout.readline()) for _ in range(len(totals) + 1)]
    return np.array(replies[:-1])  # The last reply scores all the rows together.


def spice(corpus: Corpus, corenlp: Path | None) -> Scores:
    """SPICE's jar is run from here because its wrapper downloads CoreNLP over plain HTTP."""
    if corenlp is None or not all((corenlp / name).is_file() for name in CORENLP_JARS):
        raise Unavailable(f"give --spice a folder that holds {' and '.join(CORENLP_JARS)}")
    jars = [Path(spice_wrapper.__file__).with_name(spice_wrapper.SPICE_JAR)]
    jars += [corenlp / name for name in CORENLP_JARS]
    pairs = [
        pair
        for captions in corpus.captions.values()
        for pair in zip(captions, corpus.references, strict=True)
    ]
    items = [{"image_id": i, "test": test, "refs": refs} for i, (test, refs) in enumerate(pairs)]
    with TemporaryDirectory() as folder:
        request, reply = Path(folder, "in.json"), Path(folder, "out.json")
        request.write_text(json.dumps(items))
        _java(jars, ["-Xmx8G", "edu.anu.spice.SpiceScorer", str(request), "-out", str(reply)])
        scored = sorted(json.loads(reply.read_bytes()), key=lambda item: item["image_id"])
    values = np.array([item["scores"]["All"]["f"] or 0 for item in scored])
    by_system = values.reshape(len(corpus.captions), -1)
    return dict(zip(corpus.captions, map(estimate_mean, by_system), strict=True))


def _require_java() -> None:
    if not shutil.which("java"):
        raise Unavailable("it needs Java, which is not on the PATH")


def _java(jars: list[Path], arguments: list[str], text: str = "") -> str:
    _require_java()
    command = ["java", "-cp", os.pathsep.join(map(str, jars)), *arguments]
    done = subprocess.run(command, input=text, capture_output=True, encoding="utf-8")
    if done.returncode:
        causes = [line for line in done.stderr.splitlines() if line[:1].strip()]
        raise Unavailable(f"Java failed: {causes[-1] if causes else done.returncode}")
    return done.stdout
