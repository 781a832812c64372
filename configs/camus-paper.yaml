_base_: camus
description: CAMUS with the optimiser of OSA's paper too.
train: {optimizer: adamw, lr: 1.0e-4, encoder_lr_scale: 1, schedule: constant}
