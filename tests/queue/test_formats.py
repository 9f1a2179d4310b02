import io

import pytest

from tests.queue.test_enqueue import refusal
from treeyard.settings.loading import load_settings
from treeyard_queue.formats import load_contracts, read_contracts

SAMPLES = {
    "toml": '[[contracts]]\nid = "a"\nprompt = """One\ntwo é"""\nallow = ["src/**"]\n\n'
    '[[contracts]]\nid = "7"\nprompt = "no"\nafter = ["a"]\ntimeout = "90s"\n',
    "yaml": "- id: a\n  prompt: |\n    One\n    two é\n  Allow: src/**\n"
    "- id: 7\n  prompt: no\n  after: [a]\n  timeout: 90\n",
    "json": '[{"id": "a", "prompt": "One\\ntwo é", "allow": [" src/** "]},\n'
    '{"id": 7, "prompt": "no", "after": "a", "timeout": "1m 30s", "title": null}]',
    "jsonl": '{"id": "a", "prompt": "One\\r\\ntwo é", "allow": ["src/**"]}\n\n'
    '{"id": "7", "prompt": "no", "after": ["a"], "timeout": 90}\n',
}


def load(text, name="input"):
    return load_contracts(io.BytesIO(text if isinstance(text, bytes) else text.encode()), name)


@pytest.mark.parametrize("kind", SAMPLES)
@pytest.mark.parametrize("name", ["file.{}", "FILE.TXT", "-"])
@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff\r\n" + text.replace("\n", "\r\n") + "  \r\n"])
def test_every_format_however_saved_gives_the_same_contracts(kind, name, saved):
    first, second = load(saved(SAMPLES[kind]), name.format(kind))
    assert (first.id, first.prompt, first.allow, first.subject) == ("a", "One\ntwo é", ["src/**"], "One")
    assert (second.id, second.prompt, second.after, second.timeout) == ("7", "no", ["a"], 90)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            '{"prompt": "x"}\n{"prompt": "x", "alow": []}',
            'input: entry 2: alow: unknown key; did you mean "allow"?',
        ),
        ('{"id": "a"}', "entry 1: prompt: is required"),
        ('{"prompt": "  "}', "entry 1: prompt:"),
        ('{"prompt": "x", "timeout": "soon"}', "timeout: 'soon' is not a duration"),
        ('{"prompt": "x", "allow": ["../up"]}', "allow.0:"),
        ('{"prompt": "x", "allow": ["src\\\\app"]}', "separate folders with '/'"),
        ('{"prompt": "x", "prompt": "y"}', "given twice"),
        ("prompt: x\nprompt: y", "given twice"),
        ('{"prompt": "x", "labels": {"a": "\\ud83d"}}', "entry 1: labels: "),
        ('{"prompt": "x", "allow": "\\ud83d"}', "entry 1: allow.0: "),
        ('["just text"]', "entry 1: a contract is a table"),
        ("", "holds no contract"),
        ('prompt = "x', "not valid TOML"),
        ("[" * 100_000, "not valid JSON"),
        ("a: " + "[" * 50 + "]" * 50, "nests deeper"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "values"),
        ("a: &a [*a]", "inside the value"),
        (f"- prompt: &p {'x' * 250_000}\n" + "- prompt: *p\n" * 300, "larger than 64 MiB once its aliases"),
        (f"- &c {{prompt: {'x' * 250_000}}}\n" + "- <<: *c\n" * 300, "larger than 64 MiB once its aliases"),
        ("prompt: x\napprove: !!bool maybe", "the value is not a !!bool at line 2"),
        ("prompt: x\npriority: !!int ''", "not a !!int"),
        ("prompt: x\npriority: !!int 1" + ":1" * 99, "not a !!int"),
        ("prompt: !!timestamp soon", "not a !!timestamp"),
        ("prompt: !!map x", "expected a mapping"),
        ('prompt = "x"\nlabels' + ".a" * 40 + " = 1", "a dotted key nests deeper than 32 levels (at line 2)"),
        ('prompt = """x""""\n[labels' + ' . "a\\"" .\t\'#\'' * 20 + "]", "a dotted key nests deeper"),
        ("labels = {b = '''\n''', a" + ".a" * 40 + " = 1}", "a dotted key nests deeper"),
        ("k0.a = 1\n" + "".join(f"k{n}{'.a' * 30} = 1\n" for n in range(4000)), "too many long dotted keys"),
        ('prompt = "x"'.encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_bad_input_names_its_cause(text, said):
    assert said in refusal(load, text).message


@pytest.mark.parametrize("name", ["a..b", "x.lock", "-f", ".hidden", "end.", "a/b", "a b", "é", "x" * 129])
def test_an_id_that_cannot_be_a_ref_is_refused(name):
    assert "is not an id" in refusal(load, f'{{"prompt": "x", "id": "{name}"}}').message


def test_a_missing_file_is_named(tmp_path):
    assert "none.toml: No such file" in refusal(read_contracts, tmp_path / "none.toml").message


@pytest.mark.parametrize("quote", ['"', "'", '"""', "'''"])
def test_dots_in_text_and_comments_are_no_dotted_key(quote):
    dots = "a." * 99 + "a"
    (contract,) = load(f"# it's {dots}\nprompt = {quote}{dots}{quote}\nlabels.a.b.c.d = 1.5")
    assert (contract.prompt, contract.labels) == (dots, {"a": {"b": {"c": {"d": 1.5}}}})


def test_aliases_and_fitting_tags_work():
    first, second = load(
        "- &c {prompt: !!str 1, approve: !!bool yes, timeout: !!float 1e-5}\n- {<<: *c, id: b}"
    )
    assert first.terms() == second.terms()
    assert (second.prompt, second.approve, second.timeout) == ("1", True, 1e-5)


@pytest.mark.parametrize(
    ("text", "said"), [("a" + ".a" * 40 + " = 1", "dotted key"), ("a = " + "1" * 5000, "digits")]
)
def test_a_config_is_read_within_the_same_limits(tmp_path, text, said):
    (tmp_path / "treeyard.toml").write_text(text)
    assert said in refusal(load_settings, tmp_path / "treeyard.toml").message


MARKDOWN = "---\nid: 7\nAllow: [src]\n---\n# Fix é\n\nFirst.\n\n---\n\nprompt: not a field\n"


@pytest.mark.parametrize("name", ["a.md", "A.MARKDOWN", "-"])
@pytest.mark.parametrize(
    "text",
    [
        MARKDOWN,
        "\ufeff\r\n" + MARKDOWN.replace("---\n", "--- \n", 2).replace("\n", "\r\n"),
        MARKDOWN.replace("\n", "\r"),
        MARKDOWN.replace("---\nid: 7\nAllow: [src]\n---", '+++\nid = "7"\nallow = ["src"]\n+++'),
    ],
)
def test_markdown_has_its_fields_in_front_and_its_heading_as_title(text, name):
    (contract,) = load(text, name)
    assert (contract.id, contract.allow, contract.subject) == ("7", ["src"], "Fix é")
    assert contract.prompt == "# Fix é\n\nFirst.\n\n---\n\nprompt: not a field"


@pytest.mark.parametrize("text", ["Do: this", "---\n---\nDo: this", "---\nprompt: 'Do: this'\n---\n"])
def test_markdown_needs_no_front_matter_or_no_body(text):
    assert [contract.prompt for contract in load(text, "a.md")] == ["Do: this"]


def test_yaml_documents_are_not_taken_for_front_matter():
    assert [c.prompt for c in load("---\nid: a\nprompt: one\n---\nprompt: two\n")] == ["one", "two"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("---\nid: a\nDo it", "no closing ---"),
        ("---\nid: a\n---\n", "prompt: is required"),
        ("---\nprompt: a\n---\nb", "keep one"),
        ("---\n- a\n---\nb", "must be fields"),
        ("---\nalow: a\n---\nb", 'did you mean "allow"'),
        ("\n---\nid: a\ntitle: b: c\n---\nb", "line 4"),
    ],
)
def test_bad_markdown_is_refused_with_its_cause(text, said):
    assert said in refusal(load, text, "a.md").message


@pytest.mark.parametrize("opening", ["---yaml\n", "----\n", "--\n", "—\n", "<!-- Mine -->\n---\n", "", "\n"])
def test_front_matter_with_a_wrong_opening_is_not_taken_for_a_prompt(opening):
    text = f"{opening}approve: true\nallow: [src]\n---\nDo it"
    assert "must start" in refusal(load, text, "a.md").message


@pytest.mark.parametrize("text", ["Title: a heading\n---\nDo it", "id: must be unique", "Do\nid: 1\n---"])
def test_a_prompt_may_look_a_little_like_front_matter(text):
    assert [contract.prompt for contract in load(text, "a.md")] == [text]


@pytest.mark.parametrize(("heading", "title"), [("## Fix it ## ", "Fix it"), ("# Use C#", "Use C#")])
def test_a_headings_closing_marks_are_not_in_the_title(heading, title):
    assert [contract.subject for contract in load(f"{heading}\nDo it", "a.md")] == [title]


def test_a_title_in_the_front_matter_wins_over_the_heading():
    assert [contract.subject for contract in load("---\ntitle: Mine\n---\n# Other", "a.md")] == ["Mine"]
