version: v2
modules:
  - path: proto
lint:
  use:
    - STANDARD
  ignore:
    - proto/onnx # its names are ONNX's
breaking:
  use:
    - FILE
