"""The Python half of `libtorch-node export`. docs/internals/generation.md says what the two halves tell each other."""

import argparse
import json
import logging
import os
import traceback
import warnings
from pathlib import Path

from exporter.refusal import Refusal, first_line

PACKAGES = {
    "torch",
    "transformers",
    "timm",
    "torchvision",
    "peft",
    "sentence_transformers",
    "PIL",
    "sentencepiece",
    "protobuf",
}


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    for option in ("--name", "--builder", "--task", "--dtype", "--quantize", "--revision"):
        parser.add_argument(option)
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--file", type=Path)
    parser.add_argument("--first-way", type=int, default=0)
    for switch in ("--trust-remote-code", "--no-tokenizer", "--no-examples", "--verbose"):
        parser.add_argument(switch, action="store_true")
    return parser.parse_args()


def silence_libraries() -> None:
    os.environ["TRANSFORMERS_VERBOSITY"] = "error"
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)


def describe(error: Exception) -> dict[str, str]:
    if isinstance(error, ModuleNotFoundError) and error.name in PACKAGES:
        return {"message": f"This Python has no {error.name}.", "missing": error.name}
    if isinstance(error, Refusal):
        return {"message": str(error)}
    return {"message": f"The export failed: {first_line(error)} Add --verbose to see where."}


def main() -> int:
    arguments = read_arguments()
    if not arguments.verbose:
        silence_libraries()
    try:
        # Imported here, so that a missing package is reported like any other failure.
        if arguments.file:
            from exporter.own import export_own

            export_own(arguments)
        else:
            from exporter.tasks import export_model

            export_model(arguments)
    except Exception as error:
        if arguments.verbose:
            traceback.print_exc()
        (arguments.folder / "failure.json").write_text(json.dumps(describe(error)))
        return 1
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
