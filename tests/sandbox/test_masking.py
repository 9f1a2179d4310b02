import json

from hypothesis import given, settings
from hypothesis import strategies as st

from treeyard.base.masking import Masker, mask


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.text("ab", min_size=6, max_size=9), max_size=3), st.data())
def test_a_stream_is_masked_like_the_whole_text_wherever_it_is_cut(secrets, data):
    text = "".join(data.draw(st.lists(st.sampled_from([*secrets, "a", "b", "ab", " "]), max_size=12)))
    cuts = sorted(data.draw(st.sets(st.integers(0, len(text)))))
    masker = Masker(secrets)
    pieces = [masker.feed(text[a:b].encode()) for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
    masked = b"".join([*pieces, masker.flush()]).decode()
    assert masked == mask(text, secrets)
    assert not any(secret in masked for secret in secrets)


def test_only_what_could_begin_a_secret_is_held_back():
    masker = Masker(["sk-123456"])
    assert masker.feed(b"a whole line\n") == b"a whole line\n"
    assert masker.feed(b"s" * 10_000 + b"k-1") == b"s" * 9_999
    assert masker.flush() == b"sk-1"


def test_a_secret_is_masked_inside_json_and_without_its_stray_line_end():
    secret = 'pa"ss\nwörd'
    assert mask(json.dumps({"key": secret}), [secret + "\r\n"]) == '{"key": "***"}'


def test_a_setting_too_short_to_be_a_secret_is_left_alone():
    assert mask('{"ok": true, "n": 1}', ["true", "1", ""]) == '{"ok": true, "n": 1}'
