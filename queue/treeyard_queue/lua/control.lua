-- Pause, resume, or set the cap.

if A.value then
  R('HSET', key('control'), A.name, A.value)
else
  R('HDEL', key('control'), A.name)
end
control[A.name] = A.value
-- Resuming is also how a person says "I have mended it": all that waits on a fault tries again.
local resuming = not A.value
if resuming and A.name == 'paused' then
  R('DEL', key('holds'))
  wake_refused(set_of({ 'rate_limited', 'bad_credentials', 'request_refused' }))
end
for _, repo in ipairs(resuming and R('SMEMBERS', key('repos')) or {}) do
  R('DEL', key('red', repo))
  local block = cjson.decode(R('HGET', key('sweep', repo), 'block') or '{}')
  if block.code == 'target_red' or block.code == 'host_refused' then R('HDEL', key('sweep', repo), 'block') end
  wake_red_waiters(repo)
  stir_sweep(repo)
end
issue_task_tickets()
return {}
