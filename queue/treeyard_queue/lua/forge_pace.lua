-- The pace of one token on one forge, which all hosts share. With `A.pause`, nothing is sent for that long.
-- With `A.gap`, a write takes the next turn. `A.hourly` is the most creations in an hour, if this is one.
-- The reply has seconds: `paused` for all requests, `full` for writes alone, or the `delay` until this one's turn.

local name, made = key('forge-pace', A.name), key('forge-created', A.name)
local record = hash(name)
local paused = math.max(number(record.paused), NOW + (A.pause or 0))
local function keep(field, time)
  R('HSET', name, field, tostring(time))
  R('EXPIRE', name, 86400)
end

if A.pause then keep('paused', paused) end
if paused > NOW or not A.gap then return { paused = paused - NOW } end

local turn = math.max(NOW, number(record.next_write))
if turn - NOW > A.longest then return { full = turn - NOW } end
if A.hourly then
  local frees_at = number(R('LINDEX', made, A.hourly - 1)) + 3600
  if frees_at > NOW then return { full = frees_at - NOW } end
  R('LPUSH', made, tostring(turn))
  R('LTRIM', made, 0, A.hourly - 1)
  R('EXPIRE', made, 7200)
end
keep('next_write', turn + A.gap)
return { delay = turn - NOW }
