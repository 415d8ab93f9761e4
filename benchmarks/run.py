"""Time every command, from the command line and from Python, and then run the peers.

    python benchmarks/run.py [commands] [peers] [--only WORD]

`commands` prints a table of times and memory. `peers` runs the scripts that print our ratios to other tools.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from mrdesign.core.presets import presets

HERE = Path(__file__).resolve().parent
CLI = Path(sys.executable).with_name("mrdesign")
# The same call in a process that has already imported the function.
IN_PYTHON = """
import json, sys, time, mrdesign
name, arguments, options = json.loads(sys.argv[1])
function = getattr(mrdesign, name)
began = time.perf_counter()
function(*arguments, **options)
print(time.perf_counter() - began)
"""
PEERS = [
    ["mapping_peers.py", "run"],
    ["mapping_speed.py", "run"],
    ["saturation_models.py"],
    ["simulator.py", "sizes", "speed"],
    ["search.py", "requests", "5"],
    ["search.py", "peers", "5"],
    ["search.py", "summary"],
]


def cases():
    """Each case's label, command, arguments and options. A later case may use an earlier one's `out`."""
    yield "train", "train", [], {"out": "run"}
    for method in ("loas", "crlb"):
        yield f"train {method}", "train", [], {"method": method}
    for count in (4, 30, 100):
        yield f"train, N = {count}", "train", [], {"acquisitions": count}
    for problem in sorted(presets("problem").keys() - {"mt"}):
        yield f"train {problem}", "train", [], {"problem": problem}
    for size, options in ("slice", {"one_slice": True}), ("head", {}):
        yield f"phantom, one {size}", "phantom", ["run"], options | {"out": size}
        yield f"map, one {size}", "map", [f"{size}/scans.nii.gz"], {"estimator": "run/estimator.onnx"}
    for name in presets("sequence"):
        yield f"simulate {name}", "simulate", [name], {}
    yield "surrogate, unless cached", "surrogate", [], {}
    for name in presets("request"):
        yield f"sequence {name}", "sequence", [name], {}


def timed(command):
    """The wall seconds, peak GB and output of a command."""
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return time.perf_counter() - began, usage.ru_maxrss / 1e6, output


def commands(only, python):
    print("| Case | Command line (s) | Peak memory (GB) |" + " Python (s) |" * python)
    print("|---|---|---|" + "---|" * python)
    seconds, gigabytes, _ = timed([CLI, "--help"])
    print(f"| --help | {seconds:.2f} | {gigabytes:.2f} |" + " |" * python)
    for number, (label, name, arguments, options) in enumerate(cases()):
        is_needed_later = "out" in options and not Path(options["out"]).exists()
        if not (is_needed_later or any(word in label for word in only)):
            continue
        flags = []
        for key, value in ({"out": f"cli-{number}"} | options).items():
            flags += [f"--{key.replace('_', '-')}"] + [str(value)] * (value is not True)
        seconds, gigabytes, _ = timed([CLI, name, *arguments, *flags])
        row = f"| {label} | {seconds:.1f} | {gigabytes:.2f} |"
        if python:
            call = json.dumps([name, arguments, options | {"out": f"python-{number}"}])
            row += f" {float(timed([sys.executable, '-c', IN_PYTHON, call])[2].split()[-1]):.1f} |"
        print(row, flush=True)


def peers():
    if not Path("run").exists():
        timed([CLI, "train", "--out", "run"])
    for script, *arguments in PEERS:
        print(f"\n{script} {' '.join(arguments)}", flush=True)
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        subprocess.run([sys.executable, HERE / script, *arguments], env=environment, check=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=["commands", "peers"])
    parser.add_argument("--only", nargs="+", default=[""], help="only the cases with one of these words")
    parser.add_argument("--no-python", action="store_true", help="time the command line alone")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        if "commands" in arguments.parts:
            commands(arguments.only, not arguments.no_python)
        if "peers" in arguments.parts:
            peers()


if __name__ == "__main__":
    main()
