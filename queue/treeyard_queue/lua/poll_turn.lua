-- Take or renew a host's turn at polling one repo's forge. With `A.polled`, also record how the poll went.

local name = key('forge', A.repo)
local record = hash(name)
local taken = record.host ~= A.host and number(record.deadline) > NOW
if taken or refusal(A.host, 'tasks', A.repo) then return {} end
R('HSET', name, 'host', A.host, 'deadline', tostring(NOW + A.seconds))
if A.polled then
  if A.block then R('HSET', name, 'block', cjson.encode(A.block)) else R('HDEL', name, 'block') end
  count('forge_polls|repo=' .. A.repo .. '|result=' .. (A.block and A.block.code or 'done'))
end
return { stirred = A.listening and R('HDEL', name, 'stirred') == 1 or false }
