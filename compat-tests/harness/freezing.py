"""Stopping a process where it is."""

import contextlib
import os
import signal
import subprocess


def freeze(process: subprocess.Popen[bytes]) -> None:
    """Returns once every thread has stopped. On a busy machine, some still answer a request after
    the signal has been sent."""
    process.send_signal(signal.SIGSTOP)
    # The process may have ended already.
    with contextlib.suppress(ChildProcessError):
        os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
