"""What the filter allows, by its rules alone. Nothing here opens a connection."""

import random
import tomllib

import pytest
from pydantic import ValidationError

from treeyard.sandbox import Refusal, redis_exposure
from treeyard.sandbox.host.proxies import proxies_of
from treeyard.sandbox.keeper.filter.packets import Lookup, is_name
from treeyard.sandbox.keeper.filter.proxies import Proxies
from treeyard.sandbox.keeper.filter.rules import Refused, Rules
from treeyard.sandbox.refusals import explain
from treeyard.settings import Settings
from treeyard.settings.schema import SandboxSettings
from treeyard_queue.errors import InvalidInput

PRIVATE = """0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 172.31.255.255 192.0.0.192 192.168.1.1 224.0.0.1 255.255.255.255
    :: ::1 fe80::1 fc00::1 ff02::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1::"""
CLOSED = "169.254.0.1 169.254.169.254 100.100.100.200 168.63.129.16 fd00:ec2::254 ::ffff:169.254.169.254"
PUBLIC = "192.0.2.1 172.32.0.1 100.128.0.1 198.18.0.5 2001:db8::1 64:ff9b::c000:201"


def why(check, *arguments):
    try:
        check(*arguments)
    except Refused as refusal:
        return refusal.why
    return None


def test_which_addresses_a_name_may_lead_to():
    rules = Rules(["listed.example", "*.wild.example"], ["learned.example"], internet=True)
    for addresses, for_listed, for_others in (
        (PUBLIC, None, None),
        (PRIVATE, None, "private"),
        (CLOSED, "closed", "closed"),
    ):
        for address in addresses.split():
            assert why(rules.usable, "listed.example", 443, [address]) == for_listed, address
            for name in ("a.wild.example", "learned.example", "any.example"):
                assert why(rules.usable, name, 443, [address]) == for_others, address
            assert why(rules.check_host, address, 443) == for_others, address
    assert rules.usable("any.example", 443, ["10.0.0.1", "192.0.2.1"]) == ["192.0.2.1"]
    assert why(rules.usable, "listed.example", 22, ["10.0.0.1"]) == "private"


def test_a_range_opens_its_addresses_but_never_those_of_a_clouds_credentials():
    rules = Rules(["10.1.0.0/16:5432", "*.corp.example:5432", "0.0.0.0/0"])
    assert why(rules.check_host, "10.1.9.9", 5432) is None
    assert why(rules.check_host, "10.2.0.1", 5432) == "private"
    assert why(rules.usable, "db.corp.example", 5432, ["10.1.9.9"]) is None
    assert why(rules.check_host, "169.254.169.254", 80) == "closed"


def test_which_names_and_ports_an_entry_stands_for():
    rules = Rules(["a.example", "*.b.example", "c.example:8080"])
    for place in (
        ("a.example", 80),
        ("a.example", 443),
        ("x.y.b.example", 443),
        ("c.example", 8080),
        ("c.example", 0),
    ):
        assert why(rules.check_host, *place) is None
    for name in ("x.a.example", "xa.example", "a.example.org", "b.example", "xb.example", "c.example"):
        assert why(rules.check_host, name, 443) == "unlisted"
    assert why(rules.check_host, "a.example", 22) == "unlisted"


def test_what_is_no_name_is_never_looked_up():
    assert is_name("_a.b-1.example")
    assert not any(map(is_name, ["", "a b", "a\n", "a..b", "0x7f.1", "2130706433", "0x7f000001", "a" * 64]))
    chance = random.Random(1)
    for _ in range(2000):
        if lookup := Lookup.parse(bytes(5) + b"\1" + bytes(chance.choices(range(4), k=chance.randrange(30)))):
            assert lookup.answer(0, "192.0.2.1")


def test_hosts_are_taken_as_people_type_them():
    typed = [
        " Example.COM. ",
        "https://example.com/",
        "http://example.com:08080",
        "*.Example.com:22",
        "192.0.2.1/32",
    ]
    assert SandboxSettings(allow_hosts=typed).allow_hosts == (
        "example.com", "example.com", "example.com:8080", "*.example.com:22", "192.0.2.1",
    )  # fmt: skip
    assert SandboxSettings(allow_hosts="example.com").allow_hosts == ("example.com",)


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("*", 'network = "private"'),
        ("localhost:5432", "host_ports"),
        ("127.0.0.1", "host_ports"),
        ("169.254.169.254", "credentials"),
        ("https://me:hunter2@example.com/us/repo", 'Write "example.com"'),
        ("example.com:99999", "no port from 1 to 65535"),
        ("a.example, b.example", "not one host"),
        ("ex*.com", "not one host"),
        ("bücher.example", "xn--"),
        ("192.0.2.1/24", "host bits"),
        ("[2001:db8::1]:80", "IPv6"),
        ("", "not one host"),
    ],
)
def test_a_bad_host_is_refused_with_the_way_to_write_it(written, said):
    with pytest.raises(ValidationError) as caught:
        SandboxSettings(allow_hosts=[written])
    assert said in caught.value.errors()[0]["msg"]
    assert "hunter2" not in caught.value.errors()[0]["msg"]


def test_the_line_that_is_offered_keeps_what_is_listed_and_allows_what_was_refused():
    refused = [
        Refusal("github.com"),
        Refusal("db.example", 5432),
        Refusal("169.254.0.1", 80, "closed"),
        Refusal("***.x"),
    ]
    *causes, fix = explain(refused, ["old.example"])
    assert "allows uploads" in causes[0]
    written = tomllib.loads(fix[fix.index("allow_hosts") :])
    assert SandboxSettings(**written).allow_hosts == ("old.example", "github.com", "db.example:5432")
    assert "allow_hosts" not in "".join(explain(refused[2:], []))


def test_which_hosts_go_through_the_proxy():
    exempt = "Corp.example,.b.example, c.example:8443,10.0.0.0/8,::1"
    proxies = Proxies(proxies_of({"https_proxy": "proxy:3128", "NO_PROXY": exempt}, {}))
    direct = [
        ("corp.example", 443),
        ("a.corp.example", 443),
        ("b.example", 443),
        ("c.example", 8443),
        ("10.2.3.4", 443),
    ]
    assert not any(proxies.for_("https", *place) for place in direct)
    assert all(proxies.for_("https", host, 443) for host in ("xcorp.example", "c.example", "192.0.2.1"))
    assert not proxies.for_("http", "a.example", 80)


@pytest.mark.parametrize("url", ["ftp://me:hunter2@proxy", "http://me:hunter2/x@proxy:3128"])
def test_a_proxy_that_cannot_be_used_is_an_error_that_does_not_show_its_password(url):
    with pytest.raises(InvalidInput, match="HTTPS_PROXY") as caught:
        proxies_of({"HTTPS_PROXY": url}, {})
    assert "hunter2" not in caught.value.message


def test_a_local_redis_counts_as_exposed_if_a_listed_name_could_lead_to_it():
    settings = Settings(redis_url="redis://localhost:1", sandbox={"allow_hosts": ["db.example:1"]})
    assert "allow_hosts" in redis_exposure(settings)
