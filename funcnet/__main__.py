"""Run the demos: python -m funcnet [average] [backprop] [spiral] [lisp] [names] [digits]"""

import argparse
import os
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from funcnet.demos.talk import Talk, say

DEMOS = ("average", "backprop", "spiral", "lisp", "names", "digits")


def parsed(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m funcnet", description="Run funcnet's demos.")
    parser.add_argument("demos", nargs="*", metavar="DEMO", help=f"{', '.join(DEMOS)}; or all")
    parser.add_argument("--pause", action="store_true", help="wait for Enter between steps")
    parser.add_argument("--seed", type=int, default=0, help="vary the data")
    parser.add_argument("--out", type=Path, metavar="DIR", help="write plots and pages here")
    parser.add_argument("--data", type=Path, metavar="DIR", help="backprop's batch, w1 and w2.txt")
    options = parser.parse_args(arguments)
    if unknown := set(options.demos) - set(DEMOS):
        parser.error(f"expected demos among {', '.join(DEMOS)}, not {min(unknown)}")
    if options.seed < 0:
        parser.error(f"expected a seed of 0 or more, not {options.seed}")
    if options.data and options.demos and "backprop" not in options.demos:
        parser.error("--data is for the backprop demo")
    return options


def run(options: argparse.Namespace) -> None:
    names = options.demos or DEMOS
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
    for name in names:
        if name == "digits" and not options.demos and not find_spec("sklearn"):
            return say("\nOne more demo, digits, needs scikit-learn: pip install scikit-learn")
        print(f"\n{f' {name} ':=^80}")
        talk = Talk(options.pause, options.seed, options.out, options.data)
        import_module(f"funcnet.demos.{name}").run(talk)


def main(arguments: list[str] | None = None) -> int:
    try:
        run(parsed(arguments))
        sys.stdout.flush()
    except BrokenPipeError:  # as under `head`; without this, Python complains as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return 130
    except (ValueError, OSError, ModuleNotFoundError) as error:
        print(f"funcnet: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
