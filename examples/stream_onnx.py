"""Stream an exported model with onnxruntime and numpy alone: MODEL.onnx FRAMES.npy LABELS.npy."""

import sys

import numpy as np
import onnxruntime

model_path, frames_path, labels_path = sys.argv[1:]
session, labels = onnxruntime.InferenceSession(model_path), []
state = dict(np.load(model_path.removesuffix(".onnx") + ".state.npz"))
for frame in np.load(frames_path):  # uint8 [T, size, size]
    scores, *next_state = session.run(None, {"frame": frame[None], **state})
    state = dict(zip(state, next_state, strict=True))
    labels.append(scores.argmax(0))  # [size / 4, size / 4]
np.save(labels_path, labels)
