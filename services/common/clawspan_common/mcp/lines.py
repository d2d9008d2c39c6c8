"""Cuts a stream of bytes into lines of bounded length."""


class LineSplitter:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._parts: list[bytes] = []
        self._size = 0

    def feed(self, chunk: bytes) -> list[bytes | None]:
        """The lines that `chunk` completes, but for blank ones. None stands for one too long."""
        *ended, rest = chunk.split(b"\n")
        lines: list[bytes | None] = []
        for part in ended:
            self._keep(part)
            if self._size > self._limit:
                lines.append(None)
            elif line := b"".join(self._parts).removeprefix(b"\xef\xbb\xbf").strip():
                lines.append(line)
            self._parts, self._size = [], 0
        if rest:
            self._keep(rest)
        return lines

    def _keep(self, part: bytes) -> None:
        self._size += len(part)
        if self._size <= self._limit:
            self._parts.append(part)
