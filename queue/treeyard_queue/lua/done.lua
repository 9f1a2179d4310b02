-- A person has settled the task by hand. Nothing of it lands, and the tasks that are after it go on.

local t = load(A.id) or tombstone(A.id)
if not t then return unknown_task(A.id) end
if t.state == 'published' then
  reach(t)
elseif t.state ~= 'done' then
  local late = too_late(t)
  if late then return late end
  if t.expired then
    require_format(2)
    amend(t, { state = 'done' })
    update_dependants(t.id)
  else
    linger(t)
    finish(t, { code = 'settled', message = 'It was settled by hand.' })
  end
end
issue_task_tickets()
return view(t)
