-- A page of tasks in enqueue order, or its reverse. It looks at a bounded number, so a rare match cannot stall Redis.

local index = A.state and key('state', A.state) or key('all')
local most = (A.repo or A.search or A.since) and 2000 or A.limit + 1
local from = A.cursor and '(' .. A.cursor
local ids = A.newest_first and R('ZREVRANGEBYSCORE', index, from or '+inf', '-inf', 'LIMIT', 0, most)
  or R('ZRANGEBYSCORE', index, from or '-inf', '+inf', 'LIMIT', 0, most)
local search = A.search and A.search:lower()
local tasks, seq = {}, nil
for _, id in ipairs(ids) do
  if #tasks == A.limit or (seq and effort > MAX_EFFORT) then return { tasks = tasks, next = seq } end
  local t = load(id)
  seq = t.seq
  local recent = not A.since or t.state == 'running' or on_the_wall(number(t.since)) >= A.since
  if recent and (not A.repo or t.repo == A.repo) and (not search or (id .. t.contract):lower():find(search, 1, true)) then
    tasks[#tasks + 1] = view(t)
  end
end
return { tasks = tasks, next = #ids == most and seq or nil }
