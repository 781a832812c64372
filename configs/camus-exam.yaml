_base_: manifest-exam
description: Exam streams of CAMUS sequences, on a frozen encoder. It is sized for a GPU.
data: {reader: camus, sector: true, size: 192, frames: 15}
budget: {steps: 2000}
train: {batch: 8}
frozen: {steps: 3000, batch: 32, streams: 2048}
stress: {long_clips: 3, long_frames: 1000}
