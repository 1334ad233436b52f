"""Finds the line of the user's code that a failure comes from."""

import contextlib
import inspect
import linecache
import re
import sysconfig
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .refusal import Refusal, first_line

Place = tuple[str, int]


def is_users(name: str, file: Path) -> bool:
    """Whether a source file is neither an installed library nor part of this exporter."""
    path = Path(name).resolve()
    is_library = any(part in ("site-packages", "dist-packages") for part in path.parts)
    others = (Path(sysconfig.get_path("stdlib")).resolve(), Path(__file__).resolve().parents[1])
    return path == file.resolve() or (path.is_file() and not is_library and not any(map(path.is_relative_to, others)))


def places_in(error: BaseException) -> list[Place]:
    """The likeliest first. TorchScript compiles code without running it, and names the line in its message."""
    written = [(name, int(line)) for name, line in re.findall(r'File "([^"]+)", line (\d+)', str(error))]
    if isinstance(error, SyntaxError):
        written.append((error.filename or "", error.lineno or 0))
    if source := getattr(error, "source_range", None):
        written += [(name, int(line)) for name, line in re.findall(r'File "([^"]+)", line (\d+)', source.highlight())]
    frames = [(frame.filename, frame.lineno or 0) for frame in reversed(traceback.extract_tb(error.__traceback__))]
    cause = error.__cause__ or error.__context__
    return [
        *(written if isinstance(error, SyntaxError) else []),
        *frames,
        *written,
        *(places_in(cause) if cause else []),
    ]


def describe_failure(what: str, error: Exception, file: Path, model: Any = None) -> str:
    """Where the error names no line, as for a size that the model fixes, the line is that of `forward`."""
    code = getattr(inspect.unwrap(model.forward), "__code__", None) if model is not None else None
    places = [*places_in(error), *([(code.co_filename, code.co_firstlineno)] if code else [])]
    name, line = next((place for place in places if is_users(place[0], file)), ("", 0))
    where = f" at {Path(name).name}:{line}" if name else ""
    quoted = f"\n    {linecache.getline(name, line).strip()}" if name else ""
    # torch.export lists the sizes that cannot vary on the lines after its first.
    details = "".join(f"\n  {each.strip()[:300]}" for each in str(error).splitlines()[1:4] if each.startswith("  - "))
    return f"{what}{where}: {first_line(error)}{details}{quoted}"


@contextlib.contextmanager
def blamed_on_user(what: str, file: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        fix = "\nGive --python the interpreter that has your packages." if isinstance(error, ImportError) else ""
        raise Refusal(describe_failure(what, error, file) + fix) from error


def users_frames(stack_trace: str) -> str:
    """Node shows an operator's innermost frame, so drop PyTorch's frames. Drop this machine's folders too."""
    frames = re.split(r'(?m)^(?=\s*File ")', stack_trace)
    own = [frame for frame in frames if frame.strip() and not re.match(r'\s*File "[^"]*[/\\]torch[/\\]', frame)]
    return re.sub(r'File "[^"]*[/\\]', 'File "', "".join(own or frames))
