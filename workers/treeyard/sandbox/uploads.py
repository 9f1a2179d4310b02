"""Services where anyone can open an account, and read what is sent to it. Only the operator may allow one."""

import re
from collections.abc import Collection

_FORGES = """github.com githubusercontent.com gitlab.com bitbucket.org codeberg.org gitea.com gitee.com sr.ht
    googlesource.com dev.azure.com visualstudio.com sourceforge.net launchpad.net huggingface.co hf.co
    ghe.com ghcr.io docker.io quay.io"""
_STORAGE = """amazonaws.com amazonaws.com.cn api.aws on.aws googleapis.com storage.cloud.google.com drive.google.com
    docs.google.com script.google.com googleusercontent.com core.windows.net sharepoint.com
    r2.cloudflarestorage.com digitaloceanspaces.com backblazeb2.com wasabisys.com linodeobjects.com
    aliyuncs.com myqcloud.com storage.yandexcloud.net dropbox.com dropboxapi.com box.com pastebin.com"""
_COLLECTORS = """sentry.io google-analytics.com segment.io segment.com posthog.com mixpanel.com amplitude.com
    datadoghq.com scarf.sh applicationinsights.azure.com codecov.io coveralls.io slack.com discord.com"""
_SERVICES = tuple(f".{name}" for name in f"{_FORGES} {_STORAGE} {_COLLECTORS}".split())
_REGISTRIES_AMONG_THEM = re.compile(
    r".+\.pkg\.github\.com|pkgs\.dev\.azure\.com|.+\.pkgs\.visualstudio\.com"
    r"|[^.]+\.d\.codeartifact\.[\w-]+\.amazonaws\.com"
)
_OWN_SERVER = re.compile(r"(git|gitlab|github|gitea|forgejo|gerrit|bitbucket|s3|minio)[.-]")


def takes_uploads(host: str) -> bool:
    return f".{host}".endswith(_SERVICES) and not _REGISTRIES_AMONG_THEM.fullmatch(host)


def may_take_uploads(host: str, forges: Collection[str] = ()) -> bool:
    """Also true of these forges, of names under them, and of what is named like a company's own forge or storage."""
    under = any(host.endswith(f".{forge}") for forge in forges) and not _REGISTRIES_AMONG_THEM.fullmatch(host)
    return host in forges or under or takes_uploads(host) or bool(_OWN_SERVER.match(host))
