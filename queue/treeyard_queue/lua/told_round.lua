-- The agent has finished a round, but has been told more since it began. Start another under the same lease.

local t = leased()
if not t then return STALE end
grant_told_round(t)
put(t, { deaths = false })
move(t, 'running', take_seat(t, lane_agent(t)) and 'agent' or t.stage, TOLD)
return worker_view(t)
