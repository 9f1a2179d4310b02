-- Ask the host that has a task's workspace for a copy of its files, if it has a worker to answer.

local t = load(A.id)
if not (t and t.workspace and served('maintenance', t.host)) then return {} end
push_ticket(rq_queue('maintenance', t.host), 'export', cjson.encode({ t.id, A.bundle }))
return { asked = true }
