"""Runs inside the machine. Each JSON line on the second serial port is a root shell script, and gets one line back."""

import json
import os
import subprocess
import tempfile
import tty

port = os.open("/dev/ttyS1", os.O_RDWR | os.O_NOCTTY)
tty.setraw(port)
with open(port, "rb", closefd=False) as requests, open(port, "wb") as replies:
    answer = "ready"
    while True:
        replies.write(json.dumps(answer).encode() + b"\n")
        replies.flush()
        script = json.loads(requests.readline())
        with tempfile.TemporaryFile() as output:  # not a pipe, which a background job would hold open
            done = subprocess.run(["bash", "-c", script], stdin=subprocess.DEVNULL, stdout=output, stderr=output)
            output.seek(0)
            answer = [done.returncode, output.read().decode(errors="replace")]
