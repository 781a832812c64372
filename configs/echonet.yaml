description: EchoNet-Dynamic with the clips, supervision and budget of OSA's paper.
data: {reader: echonet, size: 128, frames: 10, labelled: ends}
budget: {steps: 3000}
train: {batch: 6, window: 10, lr: 3.0e-3}
ef: single-plane
