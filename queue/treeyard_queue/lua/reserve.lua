-- Set aside a share of the agent's daily budget for one run, in place of any that it had. With `most` = 0, only
-- give the share back. What is spent and what is reserved never come to more than the budget.

local reserved = key('reserved', A.agent)
if A.most == 0 then
  local hold = R('HDEL', reserved, A.token) == 1 and R('HGET', key('holds'), A.agent)
  if hold and cjson.decode(hold).code == 'budget' then
    R('HDEL', key('holds'), A.agent)
    issue_task_tickets()
  end
  return {}
end

if not leased() then return STALE end
local limits = catalog().agent[A.agent] or {}
if not limits.daily_budget_usd then return {} end

local left = daily_budget_left(A.agent)
local free, others = left, 0
for token, share in pairs(json_hash(reserved)) do
  -- A run that has lost its lease may go on for a moment, until its worker hears of that.
  if not share.lapses and R('HGET', key('task', share.id), 'token') ~= token then
    share.lapses = NOW + LEASE
    R('HSET', reserved, token, cjson.encode(share))
  end
  if share.id == A.id or (share.lapses or math.huge) <= NOW then
    R('HDEL', reserved, token)
  else
    free, others = free - share.amount, others + 1
  end
end

-- An equal share for each run that could start, but not one so small that it would be used up at once.
local workers = 0
for _, worker in pairs(live_workers()) do
  if set_of(worker.queues).tasks then workers = workers + 1 end
end
local room = math.max(1, math.min(workers, cap(), limits.max_concurrent or math.huge) - others)
local amount = math.min(free, A.most or math.huge, math.max(free / room, limits.daily_budget_usd / 20))
amount = math.max(0, math.floor(amount * 1e6 + 0.5) / 1e6)
if amount > 0 then
  R('HSET', reserved, A.token, cjson.encode({ id = A.id, amount = amount }))
  R('EXPIRE', reserved, 30 * 86400)
end
return { amount = amount, left = left }
