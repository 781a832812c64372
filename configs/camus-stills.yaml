description: The ED and ES frames of CAMUS as two-frame clips. It measures the trunk, not the memory.
data: {reader: camus, size: 128, frames: 2, labelled: ends}
budget: {steps: 560}
train: {batch: 8, window: 2, lr: 3.0e-3}
stress: {long_clips: 0}
