-- A person is about to edit a task's workspace, so from now on the task runs on that host and no other.
-- Without a `host`, they have left it as it was.

local t = load(A.id)
if not t then return unknown_task(A.id) end
local stayed, same_work = t.stays ~= nil, t.submission == A.submission
if A.host and (t.state == 'running' or number(t.attempt) ~= A.attempt or not same_work) then
  return refuse('in_use', t.id .. ' has just been started again. `treeyard show ' .. t.id .. '` says where it is.')
end
if same_work and t.state ~= 'landed' and t.state ~= 'published' then
  put(t, { stays = A.host and 1 or false, host = A.host, workspace = A.workspace })
  place_again(t)
  issue_task_tickets()
end
return { stayed = stayed }
