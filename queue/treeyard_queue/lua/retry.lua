-- Give a failed or cancelled task fresh budgets, with the dependants that fell with it. End a waiting task's wait.
-- With `no_agent`, gate its work as it stands.

local t = load(A.id) or tombstone(A.id)
if not t then return unknown_task(A.id) end
if t.expired then
  return refuse('expired', t.id .. ' ended long ago; only its outcome is kept. Enqueue it under a new id.')
end

local function refusal_to_gate()
  if cjson.decode(t.contract).ask then return refuse('wrong_state', t.id .. ' is a question, so it has nothing to gate.') end
  if not (FALLEN[t.state] or t.state == 'review' or t.state == 'proposed' or t.state == 'queued') then
    local advice = ENDED[t.state] and '' or ' To gate it again as it stands, first run `treeyard cancel ' .. t.id .. '`.'
    return refuse('wrong_state', t.id .. ' is ' .. t.state .. '.' .. advice)
  end
  if t.state == 'proposed' and too_late(t) then return too_late(t) end
  if not (t.workspace or t.candidate or t.submission) then
    return refuse('no_work', t.id .. ' has no work to gate. To give it yours: `treeyard submit --id ' .. t.id .. '`.')
  end
end

local refused = (FALLEN[t.state] and after_a_fallen_task(t)) or (A.no_agent and refusal_to_gate())
if refused then return refused end

if A.no_agent then
  require_format(2)
  -- Another host would start from the last candidate, and gate that in place of what is there.
  put(t, { no_agent = 1, stays = t.workspace and 1 or false })
  revive(t, { code = 'gates_only', message = 'Its work is gated as it stands, with no agent.' })
elseif FALLEN[t.state] then
  if t.agent then put(t, { no_agent = false }) end
  revive(t)
elseif A.keep_wait and (t.state == 'queued' or t.state == 'proposed' or t.presenting) then
  return refuse('forbidden', t.id .. ' is ' .. t.state .. '. Ending a wait lets other tasks go on too, which takes an admin.')
elseif t.state == 'queued' and t.lane and t.stays and not served('tasks', t.host, t.repo, lane_agent(t)) then
  put(t, { stays = false })
  place_again(t)
elseif t.state == 'queued' and (t.resumes_at or R('HEXISTS', key('holds'), lane_agent(t) or '') == 1) then
  R('HDEL', key('holds'), lane_agent(t))
  R('DEL', key('red', t.repo))
  requeue(t)
elseif t.state == 'proposed' or t.presenting then
  -- With no reason, it is the first that the poller looks at.
  put(t, { code = false, message = false })
  R('HDEL', key('forge', t.repo), 'block')
  R('HSET', key('forge', t.repo), 'stirred', 1)
elseif t.state == 'done' then
  return refuse('wrong_state', t.id .. ' is done. To start it again: `treeyard tell ' .. t.id .. ' TEXT`.')
else
  return refuse('wrong_state', t.id .. ' is ' .. t.state .. '. Only a failed, cancelled or held task can be retried.')
end
issue_task_tickets()
return view(t)
