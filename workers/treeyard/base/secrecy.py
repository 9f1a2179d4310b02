"""Which values of variables are secrets, to be masked in logs and refused in a change.

Not all of them: masking `true`, `production` or a region would garble logs and refuse honest changes.
"""

import re
from collections.abc import Mapping
from typing import Literal

_SHORTEST_SECRET = 8
_SECRET_NAME = re.compile(r"SECRET|TOKEN(?!IZER)|PASS|PWD|KEY|CREDENTIAL|AUTH(?!ORS?(_|$))", re.IGNORECASE)
_SETTING_NAME = re.compile(
    r"(^|_)(URL|ENDPOINT|HOST|MODEL|REGION|LOCATION|ORGANIZATION|PROJECT|PROFILE|VERSION|DIR|FILE|PATH)$",
    re.IGNORECASE,
)
# Says which project, account or model is meant. Not every ID does: a SESSION_ID is all that a login takes.
_LABEL_NAME = re.compile(
    r"(^|_)(PROJECT|ORG|ORGANIZATION|ACCOUNT|TENANT|SUBSCRIPTION|WORKSPACE|TEAM|CLIENT|APP)_(ID|NUMBER)$"
    r"|(^|_)(NAME|ARN|EMAIL|ORG|PROJECT|DEPLOYMENT|RESOURCE|BUCKET|ZONE|NAMESPACE|ENV|ENVIRONMENT|TIMEOUT|MS)$"
    r"|(^|_)(REGION|MODEL)(_|$)",
    re.IGNORECASE,
)
_CREDENTIALS_FILE = re.compile(r"\w*CREDENTIALS=/[\w./-]+\.\w+", re.IGNORECASE)
# A word, a path, an option, or an address such as https://example.com/npm.
_PLAIN = re.compile(r"[a-z]{1,12}|/[\w./-]*|--[\w= -]*|\w+://[\w.:-]+(/[a-z.-]*)*")
_PASSWORD = re.compile(r"://[^/@\s:]*:([^@\s]+)@|password=([^\s&;]+)", re.IGNORECASE)
_KEY_WITHIN = re.compile(r'(?:"apiKey"\s*:\s*"|Bearer )([^"{\s]+)')


def secrets_in(variables: Mapping[str, str], source: Literal["agent", "setup", "hook"]) -> set[str]:
    """The more likely a source is to hold credentials, the more of its values count.

    An agent is given little else, so each of its values counts unless it is named like a setting. `setup` is
    given options too, so its plain values do not. Of what a hook prints, only a telling name makes a secret.
    """
    found: set[str] = set()
    for name, value in ((name, value.strip()) for name, value in variables.items()):
        if _is_label(name, value):
            secret = False
        elif source == "agent":
            secret = holds_login(value) or not _SETTING_NAME.search(name)
        else:
            secret = bool(_SECRET_NAME.search(name)) or (source == "setup" and not _PLAIN.fullmatch(value))
        found |= {value} if secret else set()
        # A stock login such as postgres:postgres is all over a repo's own docs and tests.
        if (login := _PASSWORD.search(value)) and not _PLAIN.fullmatch(password := login[1] or login[2]):
            found |= {value, password}
        found.update(_KEY_WITHIN.findall(value))
    return {value for value in found if len(value) >= _SHORTEST_SECRET}


def is_for_setup_alone(name: str, value: str) -> bool:
    """A password that is too short to mask is still a password."""
    named_like_one = bool(_SECRET_NAME.search(name)) and not _is_label(name, value)
    return named_like_one or bool(secrets_in({name: value}, "setup"))


def _is_label(name: str, value: str) -> bool:
    if _CREDENTIALS_FILE.fullmatch(f"{name}={value}"):
        return True
    return bool(_LABEL_NAME.search(name) and not _SECRET_NAME.search(name) and "://" not in value)


def holds_login(text: str) -> bool:
    """Whether a URL in it carries a user name, a password or a query, any of which may be a token."""
    return bool(re.search(r"://[^/\s]*@|://\S*\?", text))
