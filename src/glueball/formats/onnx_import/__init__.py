"""ONNX models as operator graphs. `reading` lists a model's steps, and `building` makes nodes of them."""
