-- Accept a small batch whole or not at all. Sending it again changes nothing.

local refused, fresh, bytes = check_contracts(A.contracts)
refused = refused or lack_of_room(#fresh, bytes)
if refused then return refused end

local tasks = #fresh > 0 and create_tasks(fresh, R('INCRBY', key('seq'), #A.contracts) - #A.contracts, WALL) or {}
-- A failed dependency is still being passed on, so the client reads the tasks afterwards.
if deferred then return {} end
issue_task_tickets()

local views = {}
for i, c in ipairs(A.contracts) do
  views[i] = view(tasks[c.id] or load(c.id) or tombstone(c.id))
  views[i].contract = nil
end
return views
