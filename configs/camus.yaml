description: CAMUS with the clips, supervision and budget of OSA's paper.
data: {reader: camus, size: 256, frames: 15, labelled: ends}
budget: {steps: 3000}
# Over 20 passes through 800 clips would overfit with the defaults.
train: {batch: 6, window: 15, lr: 3.0e-3, dropout: 0.2}
augment: {rotate: 15, scale: 0.25, shift: 0.1, skew: 0.1, gain: 0.4, gamma: 0.5, fade: 0.25}
