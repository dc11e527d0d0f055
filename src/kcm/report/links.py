"""Which URLs may be written into a page as links."""

import re

_WEB = re.compile(r"https?://[^\s\x00-\x1f]+", re.IGNORECASE)


def web_url(*candidates: str | None) -> str | None:
    """The first that is an http or https URL. A path, `file:` or `javascript:` never is."""
    return next((url for url in candidates if url and _WEB.fullmatch(url)), None)
