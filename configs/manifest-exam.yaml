description: Exam streams of your own clips, on a frozen encoder. For echo, set data.sector=true.
data: {reader: manifest, size: 96}
budget: {steps: 200}
train:
  encoder: frozen
  tracks: [occlusion, drift, switch, revisit]
  batch: 4
  window: 16
  shadows: true
  point_density: null
  plugin_lr_scale: 5
frozen: {steps: 300, streams: 512}
augment: {rotate: 17, shift: 0.1, fade: 0}
stress: {long_clips: 2, long_frames: 150}
tracks: [occlusion, long-occlusion, drift, switch, revisit]
