import pytest
from playwright.sync_api import expect

from tests.web.pages import button, decide, offer, patch, state_of, visit
from treeyard_queue.diffs import cut_diff_note, cut_file_note

pytestmark = pytest.mark.slow


def test_a_change_that_moved_cannot_be_approved_until_the_new_one_is_shown(page, server, fleet, client):
    fleet.add("a")
    offer(fleet, "first")
    visit(page, server, "task=a&tab=timeline")
    expect(button(page, "Approve")).to_be_disabled()
    page.get_by_role("tab", name="diff").click()
    expect(button(page, "Approve")).to_be_enabled()

    client.reject("a", "Again")
    offer(fleet, "second")
    expect(page.get_by_text("no longer the one that was shown")).to_be_visible()
    expect(button(page, "Approve")).to_be_disabled()
    expect(page.locator(".add")).to_have_text("+first")
    button(page, "Show the new change").click()
    expect(page.locator(".add")).to_have_text("+second")
    with page.expect_request("**/approve") as sent:
        button(page, "Approve").click()
    assert sent.value.post_data_json == {"change": "second"}
    expect(page.locator("#task-head .badge")).to_have_text("merging")


def test_a_change_that_was_not_all_shown_is_approved_only_after_its_hidden_files_are_named(
    page, server, fleet, client
):
    large = patch(*["a line of about forty characters, or so"] * 50_000, path="a.lock") + cut_file_note(
        90_000, 1
    )
    binary = "diff --git a/run b/run\nnew file mode 100755\nBinary files /dev/null and b/run differ\n"
    fleet.add("a")
    offer(fleet, "first", large + binary + patch("last", path="z.sh") + cut_diff_note("a", 1, 0))
    visit(page, server, "task=a")

    expect(page.locator("#diff .notice")).to_be_in_viewport()
    expect(page.locator("nav.files > p").first).to_have_text("3 files+90,001 \u22122")
    page.locator("nav.files button", has_text="z.sh").click()
    expect(page.locator("#diff details").last.locator(".add")).to_be_in_viewport()
    page.locator('[data-key="approve"]').click()
    expect(page.locator("dialog .path")).to_have_text(["a.lock", "run"])
    assert client.get("a").state == "review"
    page.locator("dialog .danger").click()
    expect(state_of(page)).to_have_text("merging")


def test_a_first_diff_appears_at_once_and_an_old_one_is_marked(page, server, fleet, client):
    fleet.add("a")
    claim = fleet.claim()
    claim.progress("gates")
    visit(page, server, "task=a&tab=diff")
    expect(page.get_by_text("No change has been collected")).to_be_visible()
    claim.progress(diff=patch("first"))
    expect(page.locator(".add")).to_have_text("+first")

    fleet.hand_over(claim, review="It asks for approval.")
    expect(button(page, "Approve")).to_be_enabled()
    client.reject("a", "Again")
    fleet.claim().fail("timeout", "It ran out of time.")
    expect(page.locator("#diff .notice")).to_contain_text("as round 1 left it")
    client.retry("a")
    claim = fleet.claim()
    claim.progress("gates", diff=patch("second"))
    claim.fail("gate_failed", "Red.")
    expect(page.get_by_text("no longer the one that was shown")).to_be_visible()


def test_comments_and_typed_feedback_are_kept_until_they_reach_the_agent(page, server, fleet):
    fleet.add("a")
    offer(fleet, "first", patch("one", "two"))
    visit(page, server, "task=a")
    page.locator(".add").last.click(position={"x": 70, "y": 8})
    page.keyboard.type("Drop this. 1 is enough")
    decide(page, "Reject")
    page.keyboard.type("Nearly.")
    button(page, "Back").click()
    page.reload()

    expect(page.get_by_label("Comment on a.py, line 2")).to_have_value("Drop this. 1 is enough")
    decide(page, "Reject", "Reject with feedback")
    expect(state_of(page)).to_have_text("queued")
    assert fleet.claim().feedback == "Nearly.\n\nIn a.py, line 2:\n> +two\nDrop this. 1 is enough"
    expect(page.locator("#diff .comment")).to_have_count(0)
    page.get_by_role("tab", name="timeline").click()
    expect(page.locator(".said")).to_contain_text("Nearly.")


def test_rejecting_without_feedback_says_that_it_fails_the_task(page, server, fleet):
    fleet.add("a")
    offer(fleet, "first")
    visit(page, server, "task=a")
    decide(page, "Reject", "Reject and fail")
    expect(state_of(page)).to_have_text("failed")


def test_what_is_invisible_in_a_diff_is_spelled_out(page, server, fleet):
    fleet.add("a")
    lines = ["x\u3164 = 1", "a\ufe0f\U000e0100", "no\u00a0break", "old\r", "old \t", "café"]
    offer(fleet, "first", patch(*lines, path="café\u200b.py"))
    visit(page, server, "task=a")

    def spelled(text):
        return text.replace("<", "\u2039").replace(">", "\u203a")

    shown = ["+x<U+3164> = 1", "+a<U+FE0F><U+E0100>", "+no<U+00A0>break", "+old<CR>", "+old", "+café"]
    expect(page.locator(".add")).to_have_text([spelled(line) for line in shown])
    assert page.locator(".add mark").all_text_contents() == [" \t"]
    expect(page.locator("summary .path")).to_have_text(spelled("café<U+200B>.py"))


def test_a_diff_is_one_key_away_and_a_new_one_opens_at_its_top(page, server, fleet, client):
    fleet.add("a")
    offer(fleet, "first", patch(*range(300)))
    visit(page, server, "task=a&tab=timeline")
    page.locator(".row").focus()
    page.keyboard.press("d")
    expect(page.locator("nav.files")).to_be_in_viewport()
    page.keyboard.press("End")
    expect(page.locator(".add").last).to_be_in_viewport()

    client.reject("a", "Again")
    offer(fleet, "second", patch(*range(1000, 1300)))
    button(page, "Show the new change").click()
    expect(page.locator(".add").first).to_have_text("+1000")
    expect(page.locator("nav.files")).to_be_in_viewport()


def test_a_double_click_decides_once(page, server, fleet):
    fleet.add("a")
    offer(fleet, "first")
    visit(page, server, "task=a")
    posts = []
    page.on("request", lambda sent: sent.method == "POST" and posts.append(sent.url.rpartition("/")[2]))

    button(page, "Approve").dblclick()
    expect(state_of(page)).to_have_text("merging")
    expect(page.locator("[aria-busy]")).to_have_count(0)
    button(page, "Pause claims").dblclick(delay=200)
    expect(button(page, "Resume claims")).to_be_visible()
    assert (posts, page.locator("#toast").text_content()) == (["approve", "pause"], "")
