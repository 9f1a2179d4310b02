-- Take or renew a host's turn at sending to one destination. With `A.progress`, also record how far it has come.

local name = key('notify', A.name)
local record = hash(name)
local ours = record.host == A.host
if not record.start or (not ours and (A.progress or number(record.deadline) > NOW)) then return {} end
R('HSET', name, 'host', A.host, 'deadline', tostring(NOW + A.seconds))
if A.progress then
  R('HSET', name, 'progress', A.progress)
  if A.failure then R('HSET', name, 'failure', A.failure) else R('HDEL', name, 'failure') end
  if A.result then count('notifications|destination=' .. A.name .. '|result=' .. A.result) end
end
return { now = NOW, start = record.start, progress = A.progress or record.progress }
