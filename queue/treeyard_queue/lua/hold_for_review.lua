-- The rules have tightened since a candidate was handed over, and it now needs a person.
if not holds_sweep() then return STALE end
local t = load(A.id)
if t and t.state == 'merging' and t.candidate == A.candidate and t.approved ~= t.change then
  move(t, 'review', nil, { code = 'needs_approval', message = A.review })
  free_paths(t)
end
issue_task_tickets()
return {}
