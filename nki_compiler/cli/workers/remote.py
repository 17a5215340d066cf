"""Runs a task on another machine, which has nkic installed but none of the user's files.

The files are sent in an archive, and unpacked under a temporary folder at their original absolute paths. That folder is
prefixed to the paths in the task, and stripped from the paths in the result.
"""

from __future__ import annotations

import io
import os
import pickle
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from nki_compiler.cli.errors import CommandError
from nki_compiler.cli.files import files_under
from nki_compiler.cli.loading.sources import Source
from nki_compiler.cli.process import exit_without_waiting
from nki_compiler.cli.workers.process_groups import kill_group, start_group
from nki_compiler.cli.workers.task import Result, Task
from nki_compiler.diagnostics.text import short_path

_MAX_BYTES = 1 << 30
_POLL_SECONDS = 0.05
_Replace = Callable[[Any], Any]


def _deep_replace(value: Any, replacement: _Replace) -> Any:
    """Deep-copy a value, and substitute `replacement(part)` for each part for which it does not return None."""
    buffer, parts = io.BytesIO(), []

    class Pickler(pickle.Pickler):
        def persistent_id(self, part: Any) -> int | None:
            if (new := replacement(part)) is None:
                return None
            parts.append(new)
            return len(parts) - 1

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, position: int) -> Any:
            return parts[position]

    Pickler(buffer).dump(value)
    buffer.seek(0)
    return Unpickler(buffer).load()


def archive_for(tasks: Iterable[Task[Any]]) -> bytes:
    """Zip the files that the tasks name, and the Python files that those could import."""
    tasks = list(tasks)
    named: set[Path] = set()
    _deep_replace(tasks, lambda part: named.add(part) if isinstance(part, Path) else None)
    folders = {folder for task in tasks for folder in task.case.settings.python_path if folder.is_dir()}
    files = {path for path in named if path.is_file()}
    for file in [each for each in files if each.suffix == ".py"]:
        with suppress(CommandError):  # the task itself will say what is wrong with it
            depth = Source.read(file).package_depth
            folders.add(file.parents[max(depth - 1, 0)])
            files.update(file.parents[depth].glob("*.py"))
            folders.update(each.parent for each in file.parents[depth].glob("*/__init__.py"))
    files.update(path for folder in folders for path in files_under(folder) if path.suffix == ".py")
    sizes = {path: path.stat().st_size for path in sorted(files) if path.is_file()}
    if sum(sizes.values()) > _MAX_BYTES:
        message = (
            f"the files for the workers pass 1 GiB; the largest is {short_path(max(sizes, key=sizes.__getitem__))}"
        )
        raise CommandError("bad-option", message, help="give large tensors by shape")
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
        for path in sizes:
            try:
                archive.write(path, path.relative_to(path.anchor))
            except OSError as error:
                raise CommandError("cannot-read", f"cannot read {short_path(path)}: {error.strerror}") from None
    return buffer.getvalue()


def run_remote(
    task: Task[Result],
    archive: bytes,
    folder: Path,
    environment: Mapping[str, str],
    timeout: float | None,
    is_cancelled: Callable[[], bool],
) -> Result:
    """Run a task on a worker as if in the user's `folder`. It gets a new process, since threads share modules."""
    with tempfile.TemporaryDirectory(prefix="nkic-") as scratch:
        exchange, root = Path(scratch, "task"), Path(scratch, "root").resolve()

        def moved(part: Any) -> Path | None:
            return root / part.relative_to(part.anchor) if isinstance(part, Path) else None

        zipfile.ZipFile(io.BytesIO(archive)).extractall(root)
        (start := moved(folder) or root).mkdir(parents=True, exist_ok=True)
        exchange.write_bytes(pickle.dumps(_deep_replace(task, moved)))
        inherited = {name: value for name, value in os.environ.items() if name not in forwarded_environment()}
        variables = {**inherited, **environment}
        command = [sys.executable, "-P", "-m", __name__, str(exchange), str(os.getpid())]
        started = time.monotonic()
        with subprocess.Popen(command, cwd=start, env=variables, stdin=subprocess.DEVNULL) as process:
            try:
                while process.poll() is None and not is_cancelled():
                    if timeout is not None and time.monotonic() - started > timeout:
                        return task.timed_out(timeout)
                    time.sleep(_POLL_SECONDS)
            finally:
                process.kill()
                kill_group(process.pid)
        if not (answer := exchange.with_suffix(".result")).exists():
            return task.exited(process.returncode)
        prefix = str(root)
        result: Result = _deep_replace(
            pickle.loads(answer.read_bytes()),
            lambda part: part.replace(prefix, "") if isinstance(part, str) and prefix in part else None,
        )
        return result


def forwarded_environment() -> dict[str, str]:
    """The environment variables that NKI reads. Workers must use the user's values of them."""
    return {name: value for name, value in os.environ.items() if name.startswith(("NEURON_", "NKI_"))}


def _worker_main(exchange: Path, parent: int) -> None:
    start_group(parent)
    pid, result = os.getpid(), pickle.loads(exchange.read_bytes()).perform()
    if os.getpid() == pid:  # and not a child that the user's code forked
        exchange.with_suffix(".result").write_bytes(pickle.dumps(result))
    exit_without_waiting(0)


if __name__ == "__main__":
    _worker_main(Path(sys.argv[1]), int(sys.argv[2]))
