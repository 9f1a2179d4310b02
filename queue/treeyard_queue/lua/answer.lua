-- The agent has answered a question. That ends it, unless it has been told more meanwhile.

local t = leased()
if not t then return STALE end
put(t, { deaths = false })
if told_since(t, A.heard) then
  requeue_told(t, TOLD)
else
  put(t, { answer = A.answer, feedback = false, round_owed = 1 })
  finish(t)
end
issue_task_tickets()
return {}
