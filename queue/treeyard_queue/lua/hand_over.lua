-- The candidate is gated and pushed. Free the slot, and pass the task to the sweep or to a person.
-- If the task has been told more meanwhile, it goes back to its agent.

local t = leased()
if not t then return STALE end
put(t, {
  candidate = A.commit, candidate_round = t.round, base = A.base, change = A.change, gates = A.gates, leaks = A.leaks,
  candidate_heard = A.heard or false, dated = A.dated or false, built_on = A.built_on or false,
  deaths = false, stays = false,
})
if told_since(t, A.heard) then
  requeue_told(t, TOLD)
elseif A.review and t.approved ~= A.change then
  move(t, 'review', nil, { code = 'needs_approval', message = A.review })
  free_paths(t)
else
  to_sweep(t)
end
issue_task_tickets()
return {}
