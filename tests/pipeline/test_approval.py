def test_a_repo_that_asks_for_approval_holds_only_changes_that_passed_the_gates(make_inline_yard):
    yard = make_inline_yard(repo={"land": "approve"}, gates={"early": "! grep -sx 2 round"})
    yard.add("a", 'echo "$TREEYARD_ROUND" > round', max_rounds=1)
    assert yard.wait("a", "review").state == "review"

    yard.client.reject("a", "Again.")

    task = yard.wait("a", "review")
    assert (task.state, task.round, task.reason.code) == ("failed", 2, "gate_failed")
