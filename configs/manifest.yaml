description: Your own clips, listed in a CSV file.
data: {reader: manifest, size: 128}
budget: {steps: 1000}
train: {batch: 2, window: 6}
