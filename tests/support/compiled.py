"""A model's exported C controller, compiled and called from Python."""

import ctypes
import subprocess
from enum import IntFlag

import numpy as np

FLAGS = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-O2"]
Flag = IntFlag(
    "Flag",
    "HELD FROZEN SPIKE NOT_CONVERGED LOST INVALID FAIL_SAFE "
    "LIMIT_EXCEEDED VALVE_STUCK FUTURE_FILLED",
)
OWNER = '#include "controller.c"\nqc_controller instance;\n'


class Compiled:
    """`controls` are as they stand at first. The options are those of `export`."""

    def __init__(self, model, folder, controls, **options):
        model.export(folder / "controller.c", **options)
        (folder / "owner.c").write_text(OWNER)
        command = ["cc", *FLAGS, "-shared", "-fPIC", "owner.c", "-o", "controller.so", "-lm"]
        subprocess.run(command, cwd=folder, check=True)
        self.library, self.count = ctypes.CDLL(folder / "controller.so"), len(controls)
        self.instance = ctypes.byref(ctypes.c_char.in_dll(self.library, "instance"))
        self.reset(controls)

    def reset(self, controls):
        self.library.qc_reset(self.instance, doubles(controls))

    def observe(self, measured, inputs=()):
        self.library.qc_observe(self.instance, doubles(measured), doubles(inputs))

    def plan(self, setpoints, future=()):
        """The controls to set now, and the flags."""
        controls = doubles(np.zeros(self.count))
        flags = self.library.qc_plan(self.instance, doubles(setpoints), doubles(future), controls)
        return list(controls), flags

    def apply(self, controls):
        self.library.qc_apply(self.instance, doubles(controls))


def doubles(values):
    return (ctypes.c_double * len(values)).from_buffer_copy(np.array(values, dtype=np.float64))
