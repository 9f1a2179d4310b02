import json
import tracemalloc
from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from treeyard.agents import stream


def cut(data, size):
    cutter = stream.Lines()
    return [line for at in range(0, len(data), size) for line in cutter.feed(data[at : at + size])]


@given(st.lists(st.binary()), st.integers(1, 9))
def test_lines_are_the_same_however_they_arrive(parts, size):
    data = b"\n".join(parts) + b"\n"
    assert cut(data, size) == [line for line in data.split(b"\n") if line]


@given(st.text('a"\\\n\0é😀{', min_size=1, max_size=7), st.integers(500, 5000), st.booleans())
def test_a_huge_event_keeps_its_shape(text, size, escaped):
    event = {"text": text * (200_000 // len(text)), "type": "result", "cost": 1.5}
    with patch.object(stream, "LONGEST", 60_000):
        [line] = cut(json.dumps(event, ensure_ascii=escaped).encode() + b"\n", size)
    read = json.loads(line.decode(errors="replace"))
    assert len(line) <= 65_000
    assert read["text"].startswith(text * 100)
    assert read | {"text": ""} == event | {"text": ""}


def test_an_endless_line_is_not_kept():
    for start in (b"", b'{"text":"', b'{"numbers":['):
        cutter = stream.Lines()
        tracemalloc.start()
        for chunk in [start, *[b"1," * 32768] * 1000]:
            assert not list(cutter.feed(chunk))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 6 * stream.LONGEST
        assert list(cutter.feed(b"\nnext\n"))[-1] == b"next"
