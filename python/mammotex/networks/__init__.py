"""ONNX inference, and the weights of the shipped networks."""
