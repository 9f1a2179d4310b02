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


@pytest.mark.parametrize(
    "line",
    [
        "ANTHROPIC_VERTEX_PROJECT_ID=acme-prod-4711",
        "VERTEX_REGION_CLAUDE_4_0_OPUS=europe-west1",
        "GOOGLE_APPLICATION_CREDENTIALS=/etc/acme/vertex.json",
        "AZURE_TENANT_ID=0b1f6c1e-77aa-4c55-9d10-3f2a8e5c9b01",
        "AZURE_OPENAI_DEPLOYMENT=gpt-5-codex",
        "AWS_ROLE_ARN=arn:aws:iam::123456789012:role/agents",
        "BEDROCK_MODEL_ID=anthropic.claude-v9",
        "OPENAI_ORG_ID=org-Acme1234",
        "GIT_AUTHOR_NAME=Build Robot",
        "API_TIMEOUT_MS=12000000",
        "TOKENIZER_NAME=bert-base-v2",
    ],
)
@pytest.mark.parametrize("source", ["agent", "setup"])
def test_what_only_says_which_one_is_meant_is_no_secret(line, source):
    assert secrets_in(dict([line.split("=")]), source) == set()


@pytest.mark.parametrize(
    "line",
    [
        "VAULT_SECRET_ID=0b1f6c1e-77aa",
        "VAULT_ROLE_ID=0b1f6c1e-77aa",
        "AWS_ACCESS_KEY_ID=AB12CD34EF56",
        "SESSION_ID=0b1f6c1e77aa",
        "MODEL_API_KEY=0b1f6c1e77aa",
        "SECRET_ENV=0b1f6c1e77aa",
        "AUTHORIZATION=lowercase",
        "PGPASSWORD=lowercase",
        "APP_CREDENTIALS=/0b1f6c1e/77aaQ",
        "STORAGE_BUCKET=https://0b1f6c1e77aa@files.invalid/",
    ],
)
@pytest.mark.parametrize("source", ["agent", "setup"])
def test_a_secret_with_a_similar_name_still_is_one(line, source):
    name, value = line.split("=")
    assert value in secrets_in({name: value}, source)
