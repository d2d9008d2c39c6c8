"""Cuts a stream of bytes into lines of bounded length."""


class LineSplitter:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._parts: list[bytes] = []
        self._size = 0

    def feed(self, chunk: bytes) -> list[bytes | None]:
        """The lines that `chunk` completes, but for blank ones. None stands for one too long."""
        lines: list[bytes | None] = []
        start = 0
        while (end := chunk.find(b"\n", start)) >= 0:  # On long lines, far quicker than `split`.
            self._keep(chunk[start:end])
            start = end + 1
            if self._size > self._limit:
                lines.append(None)
            elif line := b"".join(self._parts).removeprefix(b"\xef\xbb\xbf").strip():
                lines.append(line)
            self._parts, self._size = [], 0
        if rest := chunk[start:]:
            self._keep(rest)
        return lines

    def _keep(self, part: bytes) -> None:
        self._size += len(part)
        if self._size <= self._limit:
            self._parts.append(part)
