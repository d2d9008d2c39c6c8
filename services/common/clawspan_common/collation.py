"""The order in which OpenClaw sorts names."""

import unicodedata

#: ASCII's signs in the order of Unicode's default collation, where they precede the digits.
_SIGNS = "\t\n\r _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"
_SIGN_RANKS = {ord(sign): rank for rank, sign in enumerate(_SIGNS)}
_ACCENTS = dict.fromkeys(range(0x300, 0x370))


def collation_key(text: str) -> tuple[str, str, str]:
    """Sorts as a dictionary does: by letter, then by accent, then lower case first."""
    folded = unicodedata.normalize("NFD", text.lower())
    return folded.translate(_ACCENTS).translate(_SIGN_RANKS), folded, text.swapcase()
