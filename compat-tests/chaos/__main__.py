"""Runs klamm under faults, on processes and files of its own, and judges what clients saw."""

import argparse
import shutil
import signal
import sys
import tempfile
from pathlib import Path
from random import Random

from durability.history import summary

from chaos import soak, storm
from chaos.faults import FAULTS


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/chaos", description=__doc__)
    parser.add_argument("--minutes", type=float, help="5, unless --strikes is given")
    parser.add_argument("--strikes", type=int, help="stop after this many mixes of faults")
    parser.add_argument(
        "--seed",
        type=int,
        default=Random().getrandbits(32),
        help="repeats a run's choices, though not its timing",
    )
    parser.add_argument(
        "--faults",
        nargs="+",
        choices=FAULTS,
        default=list(FAULTS),
        metavar="FAULT",
        help=f"only these of: {', '.join(FAULTS)}",
    )
    parser.add_argument("--syncs-off", action="store_true", help="power cuts then lose records")
    parser.add_argument("--soak", action="store_true", help="no faults; look for growth instead")
    return parser.parse_args()


def find_problems(arguments: argparse.Namespace, home: Path) -> str:
    strikes = arguments.strikes or float("inf")
    seconds = 60 * (arguments.minutes or (float("inf") if arguments.strikes else 5))
    if arguments.soak:
        return "\n".join(soak.run(home, arguments.seed, seconds))
    seed, faults, syncs = arguments.seed, arguments.faults, not arguments.syncs_off
    outcome = storm.run(home, seed, faults, seconds=seconds, strikes=strikes, syncs=syncs)
    print(outcome)
    return summary(outcome.anomalies)


def main() -> int:
    arguments, home = parse_arguments(), Path(tempfile.mkdtemp(prefix="klamm-chaos-"))
    # The nodes must not outlive this.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(f"Seed {arguments.seed}. After a failure, the nodes' logs stay in {home}", flush=True)
    if problems := find_problems(arguments, home):
        print(problems)
        return 1
    shutil.rmtree(home)
    print("Nothing is wrong.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
