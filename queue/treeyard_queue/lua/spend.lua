-- Count what a run has spent so far, and take that from what it has reserved. It needs no lease: the money is
-- gone even if the task was cancelled meanwhile.

local t = load(A.id)
if not t then return {} end
local cost = charge(t, A.agent, A.run, A.usage)
local own = cost > 0 and R('HGET', key('reserved', A.agent), A.token)
if own then
  own = cjson.decode(own)
  own.amount = math.max(0, own.amount - cost)
  R('HSET', key('reserved', A.agent), A.token, cjson.encode(own))
end
return { spent = number(t['usage:cost_usd']) - number(t.budget_from) }
