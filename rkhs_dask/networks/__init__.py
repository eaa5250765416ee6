"""Pretrained ONNX networks: finding one, reading what input it takes, making it faster, and running it."""
