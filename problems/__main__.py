"""Run a published problem's studies: ``python -m problems NAME``."""

import argparse
import importlib
import pkgutil

import problems
from problems import output


def count(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return number


def main(arguments: list[str] | None = None) -> None:
    names = [module.name for module in pkgutil.iter_modules(problems.__path__) if module.ispkg]
    parser = argparse.ArgumentParser(prog="python -m problems", description=problems.__doc__)
    parser.add_argument("name", choices=names, type=lambda name: name.replace("-", "_"))
    parser.add_argument("--replications", type=count, help="runs a cell (default: the paper's)")
    parser.add_argument("--jobs", type=int, default=-1, help="workers (default: one a core)")
    parser.add_argument("--output", default="results", help="folder (default: results)")
    options = parser.parse_args(arguments)
    if options.jobs == 0:
        parser.error("argument --jobs: must not be 0")
    with output.saving_to(options.output, options.name) as folder:
        importlib.import_module(f"problems.{options.name}").main(options.replications, options.jobs)
    print(f"\nTables and figures are in {folder}")


if __name__ == "__main__":
    main()
