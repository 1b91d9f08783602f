"""Inference with the bundled ONNX networks, through OpenCV."""

import io
import threading
from importlib.resources import files

import cv2
import numpy as np

# The networks use 160 rows of the breast, and the default recipe about 350. An image with this many
# pixels along its longer side provides them, even if the breast fills only part of it.
MIN_INPUT_SIDE = 640

# A network owns its layers' buffers, so each thread loads its own instance.
_thread_state = threading.local()


def run_network(name: str, channels: np.ndarray, *output_names: str) -> list[np.ndarray]:
    """Run the network `name`.onnx on one input of shape (C, H, W), and return the named outputs."""
    networks = vars(_thread_state)
    if name not in networks:
        content = (files(__package__) / f"{name}.onnx").read_bytes()
        networks[name] = cv2.dnn.readNetFromONNX(np.frombuffer(content, np.uint8))
    networks[name].setInput(channels[np.newaxis])
    return [output[0].copy() for output in networks[name].forward(list(output_names))]


def load_training_fingerprints() -> np.ndarray:
    """Return the fingerprints of the images that the two networks were trained on."""
    return np.load(io.BytesIO((files(__package__) / "training_fingerprints.npy").read_bytes()))


def apply_sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(logits / 2)
