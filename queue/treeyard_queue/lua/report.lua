-- The next part of a report: the tasks that ended since `A.since`, or are under way. Those that never
-- started may be very many, so they come as counts by reason, with the first few of each.

local ids = R('ZRANGEBYSCORE', key('all'), A.cursor and '(' .. A.cursor or '-inf', '+inf', 'LIMIT', 0, 2000)
local tasks, unstarted, earlier_failed, seq = {}, {}, 0, nil
for _, id in bounded(ids) do
  local state, ended, attempt
  state, ended, attempt, seq = unpack(R('HMGET', key('task', id), 'state', 'ended', 'attempt', 'seq'))
  if state == 'queued' and not attempt then
    local t = load(id)
    local code = (why(t) or {}).code or ''
    unstarted[code] = (unstarted[code] or 0) + 1
    if unstarted[code] <= A.examples then tasks[#tasks + 1] = view(t) end
  elseif not ended or tonumber(ended) >= A.since then
    tasks[#tasks + 1] = view(load(id))
  elseif state == 'failed' then
    earlier_failed = earlier_failed + 1
  end
end
for code, amount in pairs(unstarted) do unstarted[code] = math.max(0, amount - A.examples) end
return { tasks = tasks, left_out = unstarted, earlier_failed = earlier_failed, next = seq }
