-- Why a running task, or a sweep that is under way, is not moving. With no reason, it moves again.

if A.repo then
  if not holds_sweep() then return STALE end
  local sweep = key('sweep', A.repo)
  if A.reason then R('HSET', sweep, 'block', cjson.encode(A.reason)) else R('HDEL', sweep, 'block') end
  return {}
end
local t = leased()
if not t then return STALE end
local reason = A.reason or {}
put(t, { code = reason.code or false, message = reason.message or false })
return {}
