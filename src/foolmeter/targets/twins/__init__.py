"""Differentiable twins: torch functions that give the scores of a pipeline or an ONNX file."""
