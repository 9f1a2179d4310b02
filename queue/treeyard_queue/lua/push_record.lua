-- Record a push before it is made. Fencing does not reach git, so from here on it may happen at any time.

if not holds_sweep() then return STALE end
if control.sweep_paused or refusal(R('HGET', key('sweep', A.repo), 'host'), 'sweep', A.repo) then return {} end
for _, entry in ipairs(A.push.entries) do
  local now = R('HMGET', key('task', entry.id), 'state', 'candidate', 'told')
  if now[1] ~= 'merging' or now[2] ~= entry.candidate then return {} end
  entry.heard = now[3] or nil
end
if A.push.proposes then require_format(2) end
local id = mint()
A.push.at = NOW
R('HSET', key('pushes', A.repo), id, cjson.encode(A.push))
R('SADD', key('open-pushes', A.repo), id)
return { id = id }
