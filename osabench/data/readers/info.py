"""The `Key: value` files that describe a CAMUS or ACDC recording."""

from pathlib import Path

from osabench.utils.errors import InputError
from osabench.utils.files import read_text


class InfoFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._values: dict[str, str] = {}
        for line in read_text(path).splitlines():
            key, colon, value = (part.strip() for part in line.partition(":"))
            if colon and self._values.setdefault(key.lower(), value) != value:
                raise InputError(f"{path} defines {key} twice, with different values.")

    def get_text(self, key: str) -> str | None:
        return self._values.get(key.lower()) or None

    def get_frame_number(self, key: str) -> int:
        """Return the 1-based frame number stored under `key`."""
        digits = (self.get_text(key) or "").removesuffix(".0")
        if not digits.isdecimal() or int(digits) < 1:
            raise InputError(f"{self.path} requires a 1-based frame number, such as '{key}: 1'.")
        return int(digits)
