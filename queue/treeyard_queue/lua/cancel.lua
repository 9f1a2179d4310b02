local t = load(A.id) or tombstone(A.id)
if not t then return unknown_task(A.id) end
if t.state == 'cancelled' then return view(t) end
if t.state == 'done' then return refuse('too_late', t.id .. ' is done already.') end
local late = too_late(t)
if late then return late end
if t.expired then return refuse('expired', t.id .. ' ended long ago; only its outcome is kept.') end
linger(t)
give_up(t, 'cancelled', { code = 'cancelled', message = 'It was cancelled.' })
issue_task_tickets()
return view(t)
