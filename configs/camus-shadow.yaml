_base_: camus
description: CAMUS with shadows in training too, so that a memory has something to learn.
train: {shadows: true}
