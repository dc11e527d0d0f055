"""Which URLs may be written into a page, and without which of their parts."""

import re
from urllib.parse import unquote

_WEB = re.compile(r"https?://[^\s\x00-\x1f]+", re.IGNORECASE)
# It ends where another begins.
_ANY_URL = re.compile(r"[a-z][a-z0-9+]{1,15}://(?:(?![a-z][a-z0-9+]{1,15}://)\S)+", re.IGNORECASE)
_PARTS = re.compile(r"(\w[\w+]*://)(?:[^/?#]*@)?([^/?#;]*)(.*)", re.DOTALL)
_HOST = re.compile(r"(?:\[[^\]]+\]|[^:\\]*)(?::\d*)?")
# A parameter in a query, a fragment or a path.
_PARAMETER = re.compile(r"([?&;#])([^?&;#=/]*)=((?:[^&;#]|;(?![^&;#]*=))*)")
# In a parameter's name, in lower case with `_` between its words.
_SECRET_NAME = re.compile(
    r"token|secret|pass(?:w|code|phrase)|sess(?:ion|_?id)|signature|credential|ticket|saml|"
    r"authoriz|oauth|e_?mail"
    r"|(?:api|app|access|auth|private|license|subscription|resource|rl|share|secure)_?(?:key|code)|"
    r"^x_(?:amz|goog|oss|ms)_"
    r"|(?:^|_)(?:auth|sig|sign|pass|pwd|psw|pw|jwt|otp|pin|hmac|nonce|bearer|sso|user|username|"
    r"login)(?:_|$)"
)
# These often name the page itself, as in a share's code or a story's id, but then by a number.
_SECRET_UNLESS_NUMBER = re.compile(r"(?:^|_)(?:key|code|sid|hash)$")
# A JSON web token, an address, or another URL's credentials.
_SECRET_VALUE = re.compile(r"eyJ[\w-]+\.[\w-]+|[^\s/]@[\w-]+[./:]")


def _is_secret(name: str, value: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", "_", unquote(name)).lower().strip("_")
    value = unquote(unquote(value))
    return bool(
        _SECRET_NAME.search(words)
        or (_SECRET_UNLESS_NUMBER.search(words) and not (value.isdigit() and len(value) < 12))
        or _SECRET_VALUE.search(value)
        or any(_is_secret(inner, "?") for inner in re.findall(r"[?&;#]([^?&;#=]*)=", value))
    )


def _without_secrets(url: str) -> str | None:
    """None if its host is malformed, as when a password holds a slash."""
    parts = _PARTS.fullmatch(url)
    if not parts or not _HOST.fullmatch(parts[2]):
        return None

    def kept(parameter: re.Match[str]) -> str:
        return parameter[1].strip("&;") if _is_secret(parameter[2], parameter[3]) else parameter[0]

    path, mark, query = parts[3].partition("?")
    rest = _PARAMETER.sub(kept, path) + _PARAMETER.sub(kept, mark + query)
    if rest != parts[3]:
        rest = re.sub(r"(?<=[?#])[&;]|[?#]+$|\?(?=#)", "", rest)
    return parts[1] + parts[2] + rest


def web_url(*candidates: str | None) -> str | None:
    """The first that is an http or https URL, without credentials, tokens or a session's id.

    A path, `file:` or `javascript:` never is one.
    """
    return next((_without_secrets(url) for url in candidates if url and _WEB.fullmatch(url)), None)


def public_text(text: str) -> str:
    """A title or a field's value, with any URL in it as `web_url` would give it."""
    return _ANY_URL.sub(lambda url: _without_secrets(url[0]) or "", text) if "://" in text else text
