"""Reading, listing, atomically writing and locking files."""

import errno
import fcntl
import os
import tempfile
import time
import uuid
from collections.abc import Buffer, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from itertools import cycle
from pathlib import Path

import filelock

from osabench.utils.errors import InputError

LOCK_POLL_SECONDS = 0.1
LEASE_SECONDS = 60
NO_FLOCK_ERRORS = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP)
IGNORED_NAMES = ("__macosx", "thumbs.db", "desktop.ini")


def read_text(path: Path, limit_mb: float = 1) -> str:
    try:
        if path.stat().st_size > limit_mb * 2**20:
            raise InputError(f"{path} is larger than the {limit_mb:g} MB allowed for such a file.")
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def list_entries(directory: Path) -> dict[str, Path]:
    """Map lower-case names to paths, without hidden files and macOS or Windows metadata."""
    if not directory.is_dir():
        return {}
    entries = ((path.name.lower(), path) for path in sorted(directory.iterdir()))
    return {name: path for name, path in entries if name[0] != "." and name not in IGNORED_NAMES}


def is_writable(directory: Path) -> bool:
    """Whether files can be created in `directory`, which need not exist yet."""
    existing = next(path for path in (directory, *directory.parents) if os.path.exists(path))  # noqa: PTH110
    return existing.is_dir() and os.access(existing, os.W_OK)


def write_atomically(
    path: Path, *parts: str | Buffer, durable: bool = True, public: bool = False
) -> None:
    """Replace `path` with `parts` by a rename, so that a crash or full disk leaves the old content.

    Unless it is `public`, only its owner can read it: it may contain patients' images or ids.
    """
    temporary_path = path.with_name(f".{path.name[-100:]}.{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            temporary_path.touch(0o666 if public else 0o600)
            with temporary_path.open("wb") as file:
                file.writelines(part.encode() if isinstance(part, str) else part for part in parts)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def remove_partial_files(directory: Path) -> None:
    """Delete the temporary tensor files of a process that was killed while writing."""
    for path in directory.glob(".*.safetensors.*.partial"):
        path.unlink(missing_ok=True)


def lock_file(path: Path, on_wait: Callable[[], None]) -> AbstractContextManager[None]:
    """Hold a lock that ends with its process. `on_wait` is called while another process has it."""
    return lock_any_file([path], on_wait)


@contextmanager
def lock_any_file(paths: Sequence[Path], on_wait: Callable[[], None]) -> Iterator[None]:
    # A lease expires only for an object that has observed it.
    get_lock = cache(create_lock)
    for attempt, path in enumerate(cycle(paths), 1):
        try:
            (lock := get_lock(path)).acquire()
            break
        except filelock.Timeout:
            if attempt % len(paths) == 0:
                on_wait()
                time.sleep(LOCK_POLL_SECONDS)
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()


def create_lock(path: Path) -> filelock.BaseFileLock:
    """Create a non-blocking lock. Without flock, as on some Lustre and NFS mounts, it is a lease.

    filelock's own fallback never expires if its holder was killed on another node.
    """
    if _has_flock(path.parent):
        return filelock.FileLock(path, timeout=0)
    return filelock.SoftFileLease(f"{path}.lease", timeout=0, lease_duration=LEASE_SECONDS)


@cache
def _has_flock(directory: Path) -> bool:
    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(prefix=".", dir=directory) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            return error.errno not in NO_FLOCK_ERRORS
    return True
