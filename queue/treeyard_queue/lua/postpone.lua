-- Give the slot back and wait, spending nothing.

local t = leased()
if not t then return STALE end
if A.red_commit then
  local remembered = R('PTTL', key('red', t.repo))
  A.seconds = math.min(A.seconds, remembered > 0 and remembered / 1000 or RED_RECHECK)
end
local resumes_at = A.seconds > 0 and NOW + A.seconds or nil
count('waits|reason=' .. A.reason.code)
if A.hold_agent then
  -- The hold keeps this task back with all the agent's others, and lifting it frees them all.
  local hold = hold_on(t.agent)
  if not hold or hold.resumes_at < NOW + A.seconds then
    hold = { code = A.reason.code, message = A.reason.message, resumes_at = NOW + A.seconds }
    R('HSET', key('holds'), t.agent, cjson.encode(hold))
  end
  resumes_at = nil
end
if A.rebase then add(t, 'rebases') end
requeue(t, A.reason, resumes_at)
if A.red_commit then
  R('HSET', key('red-waiters', t.repo), t.id, A.red_commit)
  stir_sweep(t.repo)
end
issue_task_tickets()
return {}
