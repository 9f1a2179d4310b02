"""Which values of variables are secrets, to be masked in logs and refused in a change.

Not all of them: masking `true`, `production` or a region would garble logs and refuse honest changes.
"""

import re
from collections.abc import Mapping

SHORTEST = 8
_SECRET_NAME = re.compile(r"SECRET|TOKEN|PASS|PWD|KEY|CREDENTIAL|AUTH", re.IGNORECASE)
_SETTING_NAME = re.compile(
    r"(^|_)(URL|ENDPOINT|HOST|MODEL|REGION|LOCATION|ORGANIZATION|PROJECT|PROFILE|VERSION|DIR|FILE|PATH)$",
    re.IGNORECASE,
)
# A word, a path, an option, or an address such as https://example.com/api/v1.
_PLAIN = re.compile(r"[a-z]{1,12}|/[\w./-]*|--[\w= -]*|\w+://[\w.:-]+(/[a-z.-]*(\d{1,2}[a-z.-]*)?)*")
_PASSWORD = re.compile(r"://[^/@\s:]*:([^@\s]+)@|password=([^\s&;]+)", re.IGNORECASE)
_KEY_WITHIN = re.compile(r'(?:"apiKey"\s*:\s*"|Bearer )([^"{\s]+)')


def secrets_in(variables: Mapping[str, str], *, presumed: bool) -> set[str]:
    """Values with a telling name, and passwords and keys inside any value.

    `presumed` is for variables that the operator handed over as credentials. Each of those is a secret
    too, unless its name or its value is plainly a setting's.
    """
    found: set[str] = set()
    for name, value in ((name, value.strip()) for name, value in variables.items()):
        plain = _PLAIN.fullmatch(value)
        setting = _SETTING_NAME.search(name) and (plain or "://" not in value)
        if not setting and (_SECRET_NAME.search(name) or (presumed and not plain)):
            found.add(value)
        # A stock login such as postgres:postgres is all over a repo's own docs and tests.
        if (login := _PASSWORD.search(value)) and not _PLAIN.fullmatch(password := login[1] or login[2]):
            found |= {value, password}
        found.update(_KEY_WITHIN.findall(value))
    return {value for value in found if len(value) >= SHORTEST}


def holds_login(text: str) -> bool:
    """Whether a URL in it carries a user name, a password or a query, any of which may be a token."""
    return bool(re.search(r"://[^/\s]*@|://\S*\?", text))
