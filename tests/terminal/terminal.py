"""The shell on a pseudo-terminal, and the screen that a terminal emulator makes of what it prints."""

import fcntl
import os
import pty
import select
import signal
import struct
import termios
import time
from pathlib import Path

import pyte

PROMPT = "basalt>"
# Only a test that fails waits this long.
PATIENCE_SECONDS = 60


class Terminal:
    def __init__(self, command, folder: Path, columns=80, **variables):
        self.screen = pyte.Screen(columns, 70)
        self.stream = pyte.ByteStream(self.screen)
        self.printed = b""
        self.status = None
        environment = {"TERM": "xterm", "HOME": str(folder), "CUDA_VISIBLE_DEVICES": "", **variables}
        self.pid, self.line = pty.fork()
        if self.pid == 0:
            fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("4H", self.screen.lines, columns, 0, 0))
            os.chdir(folder)
            os.execve(command[0], command, environment)

    def resize(self, columns):
        self.screen.resize(columns=columns)
        fcntl.ioctl(self.line, termios.TIOCSWINSZ, struct.pack("4H", self.screen.lines, columns, 0, 0))

    def type(self, keys):
        os.write(self.line, keys.encode())

    def lines(self):
        """Those down to the cursor's."""
        return [line.rstrip() for line in self.screen.display[: self.screen.cursor.y + 1]]

    def text(self):
        return "\n".join(self.lines())

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            if time.monotonic() > deadline or self.status is not None:
                raise AssertionError(f"waited in vain, with status {self.status}, at:\n{self.text()}")
            if select.select([self.line], [], [], 0.1)[0]:
                self._read()

    def _read(self):
        try:
            more = os.read(self.line, 1 << 16)
        except OSError:
            # Linux's way of saying that the other end is closed.
            self.status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
            return
        self.printed += more
        self.stream.feed(more)

    def wait_for(self, text):
        self.wait_until(lambda: text in self.text())

    def wait_for_prompt(self, prompt=PROMPT):
        self.wait_until(lambda: self.lines()[-1] == prompt)

    def wait_for_end(self):
        self.wait_until(lambda: self.status is not None)
        return self.status

    def clear(self):
        self.screen.reset()
        self.printed = b""

    def enter(self, entry, prompt=PROMPT):
        """Gives the lines between the entry and the next prompt."""
        self.clear()
        self.type(entry + "\r")
        self.wait_until(lambda: len(self.lines()) > 1 and self.lines()[-1] == prompt)
        lines = self.lines()[:-1]
        # The editor turns bracketed paste off when it hands over an entry.
        typed = pyte.Screen(self.screen.columns, self.screen.lines)
        pyte.ByteStream(typed).feed(self.printed.split(b"\x1b[?2004l")[0])
        return lines[typed.cursor.y + 1 :]

    def close(self):
        if self.status is None:
            os.kill(self.pid, signal.SIGKILL)
            os.waitpid(self.pid, 0)
        os.close(self.line)
