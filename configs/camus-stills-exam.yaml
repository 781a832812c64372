_base_: manifest-exam
description: Exam streams of the ED and ES frames of CAMUS, on a frozen encoder.
data: {reader: camus, sector: true, frames: 2, labelled: ends}
stress: {long_clips: 0}
