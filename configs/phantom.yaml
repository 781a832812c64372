_base_: manifest-exam
description: Exam streams of simulated echo, on a frozen encoder. It needs no data.
data: {reader: phantom, sector: true, phantom: {val: 40, test: 40}}
budget: {steps: 160}
frozen: {steps: 120, streams: 320}
