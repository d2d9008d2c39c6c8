"""Decides which of a config's files a change belongs in, by following `$include`."""

from pathlib import Path
from typing import Any

from clawspan_common.errors import FailedPrecondition
from clawspan_common.json5.editing import same
from clawspan_common.json5.reading import parse
from clawspan_common.openclaw.config import Config
from clawspan_common.openclaw.includes import INCLUDE, included_path


def place(config: Config, wanted: dict[str, Any]) -> dict[Path, Any]:
    """The new document of each file that must change for the merged config to be `wanted`."""
    if len(config.texts) <= 1:
        return {config.path: wanted}
    placement = _Placement(config)
    placement.into_file(config.path, config.raw, wanted)
    if shared := sorted(config.repeated & placement.documents.keys()):
        raise FailedPrecondition(
            f"{shared[0]} is included in several places, which would all change with it. Nothing "
            "was written; edit it by hand.",
            reason="MERGED_INCLUDE",
        )
    return placement.documents


class _Placement:
    def __init__(self, config: Config) -> None:
        self._texts = config.texts
        self.documents: dict[Path, Any] = {}

    def into_file(self, path: Path, merged: Any, wanted: Any) -> None:
        written = parse(self._texts[path], str(path))
        document = self._node(path, written, merged, wanted)
        if not same(document, written):
            self.documents[path] = document

    def _node(self, path: Path, written: Any, merged: Any, wanted: Any) -> Any:
        """What to write in place of `written`, which comes to `merged`, to get `wanted`."""
        if same(merged, wanted):
            return written
        if (
            isinstance(written, dict)
            and isinstance(written.get(INCLUDE), str)
            and len(written) == 1
        ):
            self.into_file(included_path(path, written[INCLUDE]), merged, wanted)
            return written
        if not all(isinstance(value, dict) for value in (written, merged, wanted)):
            return wanted
        result = dict(written)
        for key in merged | wanted:
            if key in merged and key in wanted and same(merged[key], wanted[key]):
                continue
            if key not in merged:
                result[key] = wanted[key]
            elif INCLUDE in written and not (key in written and self._owns(path, written, key)):
                raise FailedPrecondition(
                    f'"{key}" is merged from the {INCLUDE} in {path}, so it has no one file to be '
                    "changed in. Nothing was written; edit the included file by hand.",
                    reason="MERGED_INCLUDE",
                )
            elif key in wanted:
                result[key] = self._node(path, written[key], merged[key], wanted[key])
            else:
                del result[key]
        return result

    def _owns(self, path: Path, node: Any, key: str) -> bool:
        """Whether none of the files that `node` includes has a part in `key`."""
        names = node.get(INCLUDE, [])
        for name in names if isinstance(names, list) else [names]:
            included = included_path(path, name)
            document = parse(self._texts[included], str(included))
            if key in document or not self._owns(included, document, key):
                return False
        return True


def keeps_include(config: Config, *keys: str) -> bool:
    """Whether the object at `keys`, or one on the way to it, is another file's. It then stays."""
    node = parse(config.texts[config.path], str(config.path)) if len(config.texts) > 1 else {}
    for key in keys:
        node = node.get(key) if isinstance(node, dict) else None
        if isinstance(node, dict) and INCLUDE in node:
            return True
    return False
