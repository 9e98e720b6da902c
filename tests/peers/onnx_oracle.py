"""Check each NAME.onnx of a folder, run it on NAME.in under ONNX Runtime, and write its outputs to NAME.out."""

import os
import sys
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import

import onnx  # noqa: E402
import onnxruntime  # noqa: E402
from safetensors.numpy import load_file, save_file  # noqa: E402

if __name__ == "__main__":
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    for path in Path(sys.argv[1]).glob("*.onnx"):
        onnx.checker.check_model(path, full_check=True)
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        outputs = session.run(None, load_file(path.with_suffix(".in")))
        save_file({about.name: value for about, value in zip(session.get_outputs(), outputs, strict=True)}, path.with_suffix(".out"))
