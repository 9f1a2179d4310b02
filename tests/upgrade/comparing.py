"""Comparing what two versions print."""


def assert_kept(before, after, where="the output"):
    """All that `before` holds is in `after`, which may have more fields."""
    if isinstance(before, dict):
        for name, value in before.items():
            assert name in after, f"{where} has lost {name}"
            assert_kept(value, after[name], f"{where}.{name}")
    elif isinstance(before, list):
        assert len(after) == len(before), f"{where} was {before} and is {after}"
        for index, pair in enumerate(zip(before, after, strict=True)):
            assert_kept(*pair, f"{where}[{index}]")
    else:
        assert after == before, f"{where} was {before!r} and is {after!r}"
