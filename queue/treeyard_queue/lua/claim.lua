-- Take a slot, pop the best ready task that this worker can run, start its lease and mint its token.

if control.paused or free_slots() <= 0 then return {} end
local repos, agents = set_of(A.repos), set_of(A.agents)
local best, best_rank
for _, lane in ipairs(R('SMEMBERS', key('lanes'))) do
  local repo, agent, host = lane_parts(lane)
  if repos[repo] and (agents[agent] or agent == NO_AGENT) and (host == '' or host == A.host) and room_for(agent) > 0
    and not refusal(A.host, 'tasks', repo) then
    local head = R('ZRANGE', key('ready', lane), 0, 0, 'WITHSCORES')
    if not best or tonumber(head[2]) < best_rank then best, best_rank = head[1], tonumber(head[2]) end
  end
end
if not best then return {} end

local t = load(best)
add(t, 'attempt')
put(t, { round = t.round or 1, workspace = t.host == A.host and t.workspace or false, host = A.host })
move(t, 'running', 'provision')
put(t, { token = mint(), holder = A.holder, seat = lane_agent(t) })
R('ZADD', key('leases'), NOW + LEASE, t.id)
R('HINCRBY', key('running'), t.seat, 1)
issue_task_tickets()
return worker_view(t)
