description: ACDC cine MRI. Three structures, scored per volume at ED and ES.
data: {reader: acdc, size: 224, frames: 2, labelled: ends, structures: [RV, myocardium, LV]}
budget: {steps: 1500}
train: {batch: 4, window: 2}
augment: {rotate: 45, scale: 0.25}
stress: {long_clips: 0}
ef: voxels
