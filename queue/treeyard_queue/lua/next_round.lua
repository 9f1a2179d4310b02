-- The work failed. Start another round under the same lease, or fail the task if none is left.

local t = leased()
if not t then return STALE end
if A.reason.code == 'no_changes' then add(t, 'empty_rounds') end
local granted = grant_round(t, A.reason, A.feedback, A.race)
if not granted or A.no_agent then
  -- It was given back to its agent meanwhile, which this worker may not have.
  if granted then requeue(t, A.reason) end
  issue_task_tickets()
  return {}
end
put(t, { deaths = false })
-- Without a seat, its worker puts it back in the queue, having first let go of the workspace.
move(t, 'running', take_seat(t, lane_agent(t)) and 'agent' or t.stage, A.reason)
return worker_view(t)
