-- The tasks with the first `read` of these ids, and the event from which to follow them.

local tasks, read = {}, 0
for i, id in bounded(A.ids) do
  local t = load(id) or tombstone(id)
  if not t and not A.missing_ok then return unknown_task(id) end
  if t and A.brief then t.contract = nil end
  tasks[#tasks + 1] = t and view(t)
  read = i
end
local last = R('XREVRANGE', key('events'), '+', '-', 'COUNT', 1)[1]
return { tasks = tasks, read = read, cursor = last and last[1] or '0' }
