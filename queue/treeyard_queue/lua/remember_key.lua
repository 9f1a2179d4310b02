-- Tie an idempotency key to the first request that came with it. Returns when that was.

local name = key('idempotency', A.key)
R('SET', name, cjson.encode({ request = A.request, at = WALL }), 'NX', 'EX', KEEP_KEYS)
local first = cjson.decode(R('GET', name))
if first.request ~= A.request then
  return refuse('key_reused', 'That Idempotency-Key came with a different request before. Use a new key for each.')
end
return { at = first.at }
