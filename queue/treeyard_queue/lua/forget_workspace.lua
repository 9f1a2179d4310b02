-- A host has deleted a kept workspace.

local t = load(A.id)
if t and t.host == A.host and t.state ~= 'running' then put(t, { workspace = false, stays = false }) end
return {}
