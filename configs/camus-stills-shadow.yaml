_base_: camus-stills
description: CAMUS played as ED, ES, ED, ES with independent shadows. The quickest real test of a memory.
budget: {steps: 300}
train: {batch: 3, window: 4, shadows: true}
