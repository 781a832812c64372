description: The memory alone, on synthetic keys and values. It needs no data and no backbone.
task: recall
data: {reader: none, size: 64}
budget: {steps: 80}
train: {batch: 4}
tracks: [capacity, correlated, overwrite, retention, recency, denoise]
