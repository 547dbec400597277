"""The one way into ONNX Runtime."""

import os
from pathlib import Path
from typing import Any


def open_session(graph: Path | bytes) -> Any:
    """A session that uses only its caller's thread, so callers run one item on each of theirs."""
    # ONNX Runtime reports to its maker unless this is set before it is imported.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
