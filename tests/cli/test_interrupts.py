import subprocess
import sys

COMMAND = """
import signal, time
from nowcast.cli.interrupts import interrupt_only_in_pauses
from nowcast.cli.main import app, main

class Lock:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

@app.command()
def finalizer():
    Lock()
    time.sleep(60)

@app.command()
def loop():
    pause = interrupt_only_in_pauses()
    for turn in range(4):
        pause(0)
        if turn == 1:
            signal.raise_signal(signal.SIGINT)
        print(turn)

main()
"""


def run(command):
    done = subprocess.run([sys.executable, "-c", COMMAND, command], capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


def test_ctrl_c_that_meets_a_finalizer_still_stops_the_command():
    assert run("finalizer") == (130, "", "")


def test_ctrl_c_lets_a_loop_finish_its_turn():
    assert run("loop") == (130, "0\n1\n", "")
