"""A plugin whose memory fails during a run."""

import os
import time

import torch

from osabench import InputError, Memory, RecurrentModel, hookimpl


class FaultyMemory(Memory):
    """Except for "in-place", it passes the checks, which never use a batch of 4."""

    def __init__(self, dims, failure="diverge"):
        super().__init__(dims)
        self.failure = failure

    def write(self, state, key, value, context):
        if self.failure == "in-place":
            return state.add_(1)
        if len(key) == 4 and self.failure == "exit":
            os._exit(3)
        if len(key) == 4 and self.failure == "raise":
            raise RuntimeError(f"cannot read '{__file__}' on {os.uname().nodename}")
        if len(key) == 4 and self.failure == "input-error":
            raise InputError("this memory needs an odd batch")
        while len(key) == 4 and self.failure == "hang":
            print("x" * 10**6)
            time.sleep(0.1)
        if len(key) == 4 and self.failure == "allocate":
            buffers = [torch.ones(2**26) for _ in range(8)]
            return state * buffers[0][0]
        return state + value.mT @ key / (key.shape[1] * (len(key) != 4))


@hookimpl
def osabench_models():
    print("Plugins may print.")
    return [RecurrentModel("faulty", memory=FaultyMemory)]
