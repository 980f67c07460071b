"""ONNX's operators as functions over primitives, for the parts of an imported model that MXNet cannot express."""
