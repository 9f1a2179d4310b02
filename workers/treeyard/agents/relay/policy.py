"""Which requests the relay passes on, and in what form.

The agent can read its placeholder and write any request with it. So a request must not be able to do more with
the key than ask the model, nor have the provider carry data to an address that the sandbox cannot reach.
"""

import hmac
import json
import re
from collections.abc import Callable, Iterable
from typing import Any

from treeyard.agents.relay.routes import Route

LARGEST_BODY = 64 << 20
_MOST_VALUES = 2_000_000

_MODEL_PATH = re.compile(
    r"(/v1)?/messages(/count_tokens)?|/responses(/compact)?|/chat/completions"
    r"|(/v1\w*)?(/projects/[\w-]+/locations/[\w-]+)?(/publishers/google)?"
    r"/models/[\w.-]+:(generateContent|streamGenerateContent|countTokens)",
    re.ASCII,
)
_BROWSING_PATH = "/alpha/search"
_QUERY = re.compile(r"(beta=true|alt=sse)?")
_KEY_HEADERS = ("authorization", "x-api-key", "x-goog-api-key")
# A list of what may pass, since some gateways let a header choose where they send the key.
_HEADERS = re.compile(
    r"accept|user-agent|version|originator|http-referer|x-title|x-app|x-client-request-id|x-goog-api-client"
    r"|openai-beta|(x-)?(session|thread|parent-session)[\w-]*"
    r"|(anthropic|x-(stainless|claude|codex|openai|gemini|opencode))-[\w-]+"
)
_REDIRECTING = ("api_base", "base_url")

# Tools that the CLI runs itself, and searches, whose words go to the provider alone.
_HARMLESS_TOOL = re.compile(
    r"function|custom|namespace|local_shell|apply_patch|tool_search\w*"
    r"|(bash|text_editor|memory|advisor|web_search)_\d{8}"
)
_GOOGLES_HARMLESS = {"functionDeclarations", "googleSearch"}
# What these hold is the model's or a tool's own data, in any shape, and the provider acts on none of it.
_OPAQUE = {
    *("input_schema", "parameters", "parametersJsonSchema", "schema", "output_schema"),
    *("responseSchema", "responseJsonSchema", "args", "response", "arguments"),
}
_CALLS = ("tool_use", "server_tool_use")
_ADDRESSES = ("_url", "Url", "_uri", "Uri", "file_data", "fileData")
"""How the names of fields end that hold a file, or else the address from which the provider fetches it."""
_URLS = (*_ADDRESSES, "url")
_OF_TOOLS = ("tools", "definition")
_NESTED = (dict, list)
_INLINE = re.compile(r"data:|[\w+/=-]*\Z", re.ASCII)


class Refused(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def check_endpoint(method: str, path: str, query: str, *, may_browse: bool) -> None:
    known = _MODEL_PATH.fullmatch(path) or (may_browse and path == _BROWSING_PATH)
    if method != "POST" or not known or not _QUERY.fullmatch(query):
        asked = ascii(f"{method} {path}{'?' * bool(query)}{query}"[:200])
        raise Refused(404, f"{asked} is not a request to a model.")


def headers_for(route: Route, given: Iterable[tuple[str, str]]) -> dict[str, str]:
    """With the key in place of its placeholder. Any other key is refused: it would be someone else's account."""
    headers = {"content-type": "application/json", "accept-encoding": "identity"}
    for name, value in given:
        if name in _KEY_HEADERS:
            scheme = "Bearer " if value.startswith("Bearer ") else ""
            headers[name] = scheme + _key_of(route, value.removeprefix(scheme))
        elif _HEADERS.fullmatch(name):
            headers[name] = value
        elif name == "content-encoding":
            raise Refused(415, "A request cannot be compressed.")
    if headers.keys().isdisjoint(_KEY_HEADERS):
        raise Refused(401, "The request has no key.")
    return headers | {name.lower(): value for name, value in route.headers.items()}


def _key_of(route: Route, offered: str) -> str:
    for placeholder, key in route.keys.items():
        if hmac.compare_digest(placeholder.encode(), offered.encode()):
            return key
    raise Refused(401, "The request's key is not the placeholder that this run was given.")


def body_for(body: bytes, note: Callable[[str], None], *, may_browse: bool) -> bytes:
    """The very same bytes, unless a tool had to be taken out."""
    request, suspects = _parse(body)
    if named := [name for name in _REDIRECTING if name in request]:
        raise Refused(
            400, f"A request cannot have `{named[0]}`, which tells a gateway where to send its key."
        )
    if may_browse:
        return body
    if request.get("mcp_servers"):
        raise _leads_out("`mcp_servers`")
    dropped: list[str] = []
    # Nearly all of a request is its conversation, which seldom has anything to inspect.
    whole = any(suspect is not request for suspect in suspects)
    fields = {name: value for name, value in request.items() if whole or _is_suspect(name, value)}
    try:
        _inspect(fields, "", dropped)
    except RecursionError:
        raise Refused(400, "The request is nested too deeply.") from None
    for tool in dropped:
        note(f"The provider's tool {tool} was left out, since it might reach past the network filter.")
    return json.dumps(request | fields).encode() if dropped else body


def parse(body: bytes) -> dict[str, Any]:
    return _parse(body)[0]


def _parse(body: bytes) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The request, and those of its objects that have a suspect field."""
    # Parsed, a body of nothing but tiny values takes thirty times its size.
    if len(body) > _MOST_VALUES and sum(map(body.count, b",[{")) > _MOST_VALUES:
        raise Refused(413, f"The request is too large: it has over {_MOST_VALUES:,} values.")
    suspects: list[dict[str, Any]] = []
    never_suspect: set[str] = set()

    def make_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) != len(pairs):
            raise Refused(
                400, "The request has one name twice in an object. The provider might read the other."
            )
        if not never_suspect.issuperset(found):
            never_suspect.update(name for name in found if not (name.endswith(_URLS) or name in _OF_TOOLS))
            if any(_is_suspect(*pair) for pair in pairs):
                suspects.append(found)
        return found

    # Quicker parsers drop a name that comes twice without a word, and looking for that costs what they save.
    try:
        request = json.loads(body.decode(), object_pairs_hook=make_object)
    except (ValueError, RecursionError):
        request = None
    if not isinstance(request, dict):
        raise Refused(400, "The request is not a JSON object.")
    return request, suspects


def _is_suspect(name: str, value: Any) -> bool:
    """Must be true of every field for which `_inspect` could refuse or change a request."""
    return name.endswith(_URLS) if isinstance(value, str) else name in _OF_TOOLS


def _inspect(value: dict[str, Any] | list[Any], within: str, dropped: list[str]) -> None:
    """`within` is the name of the field that holds `value`."""
    if isinstance(value, list):
        for item in value:
            if isinstance(item, _NESTED):
                _inspect(item, within, dropped)
        return
    for name, item in value.items():
        if isinstance(item, str):
            if name.endswith(_URLS) and _is_fetched(name, within) and not _INLINE.match(item[:200]):
                raise _leads_out(f"an address in {name[:40]!a}")
        elif name in _OPAQUE or (name == "input" and within and value.get("type") in _CALLS):
            continue
        elif isinstance(item, _NESTED):
            if name == "tools":
                item = value[name] = _harmless_of(item if isinstance(item, list) else [item], dropped)
            elif name == "definition" and not _is_harmless(item):
                raise _leads_out(f"the provider's tool {_name_of(item)}")
            _inspect(item, name, dropped)


def _is_fetched(name: str, within: str) -> bool:
    """A plain `url` is also how a conversation records what a search found."""
    return name != "url" or within == "source" or within.endswith(_ADDRESSES)


def _harmless_of(tools: list[Any], dropped: list[str]) -> list[Any]:
    """A newer CLI may offer a tool that is not known here with each request, and can work without it."""
    others = [_name_of(tool) for tool in tools if not _is_harmless(tool)]
    if others and len(others) == len(tools):
        raise _leads_out(f"the provider's tool {others[0]}")
    dropped += others[:10]
    return [tool for tool in tools if _is_harmless(tool)] if others else tools


def _is_harmless(tool: Any) -> bool:
    match tool:
        case {"type": "web_search"}:
            # OpenAI's opens live pages too, unless it is kept to its cache.
            return tool.get("external_web_access") is False
        case {"type": str(kind)}:
            return bool(_HARMLESS_TOOL.fullmatch(kind))
        case dict():
            return "input_schema" in tool or tool.keys() <= _GOOGLES_HARMLESS
    return False


def _name_of(tool: Any) -> str:
    name = tool.get("type") or ", ".join(tool) if isinstance(tool, dict) else tool
    return ascii(str(name)[:60])


def _leads_out(what: str) -> Refused:
    return Refused(400, f"The request has {what}, by which the provider could reach past the network filter.")
