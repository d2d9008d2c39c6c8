"""Finds secrets in URLs, arguments and free text, and puts a mask in their place.

A reference such as `${TOKEN}` is no secret, and stays.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from urllib.parse import unquote

MASK = "***"
#: A shorter value would be found all over an ordinary text.
MIN_KNOWN_LENGTH = 4

_SECRET_NAME = re.compile(
    r"(?:^|_)(?:token|secret|password|passwd|pass|pwd|passphrase|pin|pat|bearer|cookie|webhook"
    r"|webhook_url|auth|authorization|creds?|credentials?|jwt|signature|key|access_key_id"
    r"|provider_env|secret_key_base)$|(?:token|secret|password|passwd)$|^secret:"
    r"|(?:db|pg|sql|redis|smtp|mail|ftp|ssh|proxy|user|admin|root|key|store)(?:pass|pwd)$"
    r"|(?:api|secret|access|account|client|consumer|license|subscription|private|recovery|signing"
    r"|encryption|master|session|gateway|service|hook)key(?:_?id)?$"
)
#: These end like the name of a secret, and are none.
_HARMLESS_NAME = re.compile(
    r"(?:^|_)(?:(?:public|sort|partition|primary|cache|project|idempotency)_key"
    r"|(?:no|use|skip|enable|disable|require)_auth)$|^(?:old)?pwd$"
)
#: A variable for one of several accounts, as `GITHUB_TOKEN_WORK`, but none that describes a secret.
_QUALIFIED_NAME = re.compile(
    r"(?:\w+_)?(?:TOKEN|SECRET|PASSWORD|PASS|(?:API|ACCESS|PRIVATE)_?KEY)_"
    r"(?!(?:\w+_)?(?:FILE|PATH|DIR|UR[IL]|ENDPOINT|HOST|REGION|NAME|ENV|VAR|HEADER|PREFIX|TYPE|MODE"
    r"|METHOD|FORMAT|SCOPES?|AUDIENCE|ISSUER|PROVIDER|STORE|STORAGE|BACKEND|COMMAND|CMD)$)\w+"
)
_SWITCH_OR_AMOUNT = re.compile(r"(?i)true|false|yes|no|on|off|\d{1,6}[a-z]{0,2}")
#: As `GOOGLE_APPLICATION_CREDENTIALS` has. A key in base64 may start with a slash, but has no dot.
_KEY_FILE = re.compile(r"(?:~|\.{1,2}|\$\{\w+\})?/.{0,500}\.(?:json|pem|key|p8|p12|ya?ml|txt)")
_SECRET_IN_URLS = frozenset(("session", "code", "sig"))
_REFERENCE = r"\$\{(?:[A-Z_][A-Z0-9_]*|secret:[^\s{}]+)\}"
_SCHEME = r"(?i:bearer|basic|token)\s+"
#: Also after any scheme, as in `ApiKey ${KEY}`, and as cookies, as in `a=${A}; b=${B}`.
_ONLY_REFERENCES = re.compile(
    rf"(?:[A-Za-z-]+\s+)?(?:(?:[\w.-]+=)?{_REFERENCE}[:;]?\s?)+|(?:{_SCHEME})?\$[A-Z_][A-Z0-9_]*"
)
#: People paste a password without escaping its `/`, `#` or `'`. A port is no password.
_RAW_USERINFO = r"[\w.%+-]{0,80}:(?!\d*[/?#'\\]|\$\{)[^\s\"<>@]{1,200}"
_URL = re.compile(rf"(?<![\w+.-])[A-Za-z][\w+.-]{{0,30}}://(?:{_RAW_USERINFO}@)?[^\s\"'<>]+")
_USERINFO = re.compile(rf"(?<=://)([^/?#]*|{_RAW_USERINFO})@")
#: Without a scheme: Go's `user:password@tcp(host)` and Oracle's `user/password@host:1521`.
_BARE_LOGIN = re.compile(
    r"(?<![\w./{-])([\w.-]{1,80}+[:/])([^\s\"'/@]{1,200}+)(?<!:)"
    r"(?=@(?:tcp\(|unix\(|(?://)?[\w.-]{1,200}+:\d{2,5}\b))"
)
#: As curl's `-u` takes it. Not Docker's `-u 1000:1000` or `node:node`, and not an address.
_LOGIN = re.compile(r"([^\s:]+):(?!\1$|//|\$\(|\d{1,5}(?:/|$))(.+)")
_USER = re.compile(rf"((?:{_REFERENCE}|[^:])*)(?::(.*))?", re.DOTALL)
_PARAMETER = re.compile(r"(?<=[?&#;])([^=&#?;]+)=([^&#]*)")
_PAIR = re.compile(r"(?<![\w.-])(?<!\$\{)([\w.-]{1,80})(?:\\*[\"'])?[ \t]*[=:](?!//)[ \t]*")
_VALUE = re.compile(rf"\\*\"[^\"]*\"?|'[^']*'?|(?:{_SCHEME})?[^\s\"'&;,]+")
#: These headers' values go on after a space: a scheme and its credential, or further cookies.
_HEADER_VALUES = {
    "authorization": re.compile(r"[A-Za-z-]+[ \t]+(?!-)[^\s\"'&;,]+"),
    "cookie": re.compile(r"[^\s\"';]+(?:;[ \t]*[\w.-]+=[^\s\"';]*)*"),
}
_FLAG = re.compile(r"(?<!\S)(--[\w-]{1,80})([ \t]+)(?!--)(\"[^\"]*\"|'[^']*'|\S+)")
_BEARER = re.compile(r"(?i)\b(bearer[ \t]+)([\w.~+/=-]{8,})")
#: Well-known kinds of token, by their shape.
_TOKEN = re.compile(
    r"(?<![A-Za-z0-9])(?:(?:sk|[sr]k_live|[sr]k_test|gh[pousr]|github_pat|glpat|xox[a-z]|xapp|npm"
    r"|hf|ntn|pplx|tvly|lin_api)[-_](?=[\w-]{0,200}[0-9A-Z])[\w-]{16,}|A[KS]IA[A-Z0-9]{16}"
    r"|(?:gsk|xai|fc|fw|r8|sbp|glsa|pypi|dop_v1|dckr_pat)[-_][^\W_]{16}[\w-]*"
    r"|ya29\.[\w.-]{20,}|(?<![:/])\d{8,10}:[\w-]{35}(?![\w-])"
    r"|AIza[\w-]{30,}|(?<![-_])eyJ[\w-]{8,2000}\.[\w-]{8,}\.[\w-]*)"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[^-]++|-(?!----))*+(?:-----END [A-Z ]*-----)?"
)
#: A part of a path that is too long and too random to be a word, as in a webhook's address.
_PATH_TOKEN = re.compile(r"(?<=/)(?=[\w-]*[a-z])(?=[\w-]*[A-Z])(?=[\w-]*\d)[\w=-]{24,}(?=[/?#]|$)")
_CLUE = re.compile(r"[=:\s]|[\w-]{19}")


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    """Whether a variable, header, flag or parameter of this name holds a secret."""
    words = re.sub(r"_\d+$", "", _words(name))  # As in `API_KEY_2`.
    return bool(_SECRET_NAME.search(words)) and not _HARMLESS_NAME.search(words)


def holds_secret(name: str, value: str) -> bool:
    """`is_secret_name`, where the value settles what the name leaves open."""
    if is_secret_name(name):
        return not _KEY_FILE.fullmatch(value)
    qualified = len(name) <= 80 and _QUALIFIED_NAME.fullmatch(name)
    return bool(qualified) and not (
        _SWITCH_OR_AMOUNT.fullmatch(value) or _KEY_FILE.fullmatch(value)
    )


def redact_value(name: str, value: str) -> str:
    """The value of a variable or a header."""
    return _masked(value) if holds_secret(name, value) else redact_text(value)


def redact_url(url: str) -> str:
    """Masks the user, the password, and secrets in the path, the query and the fragment."""
    return _redact_url(url, keep_user=False)


def redact_args(args: Sequence[str], *, wary: bool = False) -> list[str]:
    """`wary` also masks what is seldom a secret: what follows `--no-auth`, or looks like a flag."""
    result = []
    for before, arg in zip(("", *args), args, strict=False):
        flag, equals, value = arg.partition("=")
        likely = _takes_secret(before, arg) and not arg.startswith("--")
        if likely or (wary and _may_take_secret(before)):
            result.append(_masked(arg))
        elif equals and re.fullmatch(r"[\w.-]+", flag) and holds_secret(flag, value):
            result.append(f"{flag}={_masked(value)}")
        elif before in ("-u", "--user", "--proxy-user") and (login := _LOGIN.fullmatch(arg)):
            result.append(f"{login[1]}:{_masked(login[2])}")
        else:
            result.append(redact_text(arg))
    return result


def redact_text(text: str, known: Iterable[str] = ()) -> str:
    """Masks the `known` secrets, and whatever else looks like one."""
    for secret in sorted(known, key=len, reverse=True):
        if len(secret) >= MIN_KNOWN_LENGTH:
            text = text.replace(secret, MASK)
    if not _CLUE.search(text):
        return text
    text = _URL.sub(lambda match: _redact_url(match[0], keep_user=True), text)
    if "@" in text:
        text = _BARE_LOGIN.sub(lambda login: login[1] + _masked(login[2]), text)
    text = _FLAG.sub(_redact_flag, _redact_pairs(text))
    text = _BEARER.sub(rf"\1{MASK}", text)
    return _TOKEN.sub(MASK, text)


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[-. ]", "_", name.strip()).lower()


def _masked(value: str) -> str:
    if not value.strip() or _ONLY_REFERENCES.fullmatch(value.strip()):
        return value
    scheme = re.match(_SCHEME, value)
    return (scheme[0] if scheme else "") + MASK


def _takes_secret(flag: str, value: str) -> bool:
    if flag == "-p":  # As often a port, a package or a path as a password.
        return not re.fullmatch(r"[\d.:]+|[-@./~].*", value)
    return flag.startswith("-") and "=" not in flag and holds_secret(flag, value)


def _may_take_secret(flag: str) -> bool:
    is_flag = flag.startswith("--") and "=" not in flag
    return is_flag and (is_secret_name(flag) or _words(flag).endswith("_auth"))


def _redact_flag(match: re.Match[str]) -> str:
    """In a whole command line, as `sh -c` takes one."""
    flag, gap, value = match.groups()
    secret = is_secret_name(flag) and _masked(value.strip("\"'")) != value.strip("\"'")
    return flag + gap + MASK if secret else match[0]


def _redact_pairs(text: str) -> str:
    """`NAME=value` and `Name: value`. A harmless pair's value may itself hold a pair."""
    parts, done = [], 0
    for match in _PAIR.finditer(text):
        # In a connection string `Pwd` is the password, and not the working folder.
        is_password = match[1].lower() == "pwd" and not text.startswith("/", match.end())
        may_be = is_password or is_secret_name(match[1]) or _QUALIFIED_NAME.fullmatch(match[1])
        if not (match.start() >= done and may_be and (value := _value_of(match))):
            continue
        bare = value[0].strip("\\\"'")
        if is_password or holds_secret(match[1], bare):
            parts += [text[done : match.end()], value[0].replace(bare, _masked(bare), 1)]
            done = value.end()
    return "".join(parts) + text[done:]


def _value_of(pair: re.Match[str]) -> re.Match[str] | None:
    header = _HEADER_VALUES.get(pair[1].lower().rpartition("-")[2], _VALUE)
    return header.match(pair.string, pair.end()) or _VALUE.match(pair.string, pair.end())


def _redact_url(url: str, *, keep_user: bool) -> str:
    def userinfo(match: re.Match[str]) -> str:
        parts = _USER.fullmatch(match[1])
        assert parts
        user, password = parts.groups()
        if password is None:
            return f"{_masked(user)}@"
        return f"{user if keep_user else _masked(user)}:{_masked(password)}@"

    def parameter(match: re.Match[str]) -> str:
        name, value = unquote(match[1]), unquote(match[2])
        if is_secret_name(name) or name.lower() in _SECRET_IN_URLS:
            return f"{match[1]}={_masked(match[2])}"
        nested = re.search(r"@|[?&#;]", value) and (
            "@" in value.partition("://")[2]
            or any(map(is_secret_name, re.findall(r"(\w+)=", value)))
        )
        return f"{match[1]}={MASK}" if nested else match[0]

    url = _PARAMETER.sub(parameter, _USERINFO.sub(userinfo, url, count=1))
    return _TOKEN.sub(MASK, _PATH_TOKEN.sub(MASK, url))
