"""Models as SQL, ONNX, PMML and plain Python, each of which agrees with ``predict`` on every row."""
