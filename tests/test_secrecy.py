import pytest

from treeyard.base.secrecy import secrets_in


@pytest.mark.parametrize(
    ("source", "name", "value", "secret"),
    [
        ("agent", "MY_CRED", "/Zx81kQp0aa77Zx81kQp0aa77", True),
        ("agent", "MY_LOGIN", "correcthorse", True),
        ("agent", "X_BASE_URL", "https://h.example/my_api/v1", False),
        ("setup", "DB_URL", "bob:Zx81kQp0aa@tcp(h)/db", True),
        ("setup", "LICENSE_FILE", "MIIEvQ81Zx", True),
        ("setup", "NODE_ENV", "production", False),
        ("hook", "SECRET_KEY_FILE", "Zx81kQp0aa77", True),
        ("hook", "DB_NAME", "ty_one_81Zx77", False),
    ],
)
def test_what_counts_depends_on_who_is_given_it(source, name, value, secret):
    assert secrets_in({name: value}, source) == ({value} if secret else set())
