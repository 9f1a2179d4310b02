-- Give a failed or cancelled task fresh budgets, with the dependants that fell with it. End a waiting task's wait.

local t = load(A.id) or tombstone(A.id)
if not t then return unknown_task(A.id) end
if t.expired then
  return refuse('expired', t.id .. ' ended long ago; only its outcome is kept. Enqueue it under a new id.')
end

if FALLEN[t.state] then
  local fallen = fallen_dependencies(t.id)[1]
  if fallen then return refuse('dependency_failed', t.id .. ' is after ' .. fallen .. '. Retry that task instead, or mark it done.') end
  revive(t)
elseif t.state == 'queued' and (t.resumes_at or R('HEXISTS', key('holds'), t.agent or '') == 1) then
  R('HDEL', key('holds'), t.agent)
  R('DEL', key('red', t.repo))
  requeue(t)
elseif t.state == 'done' then
  return refuse('wrong_state', t.id .. ' is done. To start it again: `treeyard tell ' .. t.id .. ' TEXT`.')
else
  return refuse('wrong_state', t.id .. ' is ' .. t.state .. '. Only a failed, cancelled or held task can be retried.')
end
issue_task_tickets()
return view(t)
