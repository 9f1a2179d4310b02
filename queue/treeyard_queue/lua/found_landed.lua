-- Git shows that a task has landed already, as after Redis is restored. Its worker or the sweep says so.
local t = A.repo and holds_sweep() and load(A.id) or not A.repo and leased()
if not t then return STALE end
if t.state == 'running' or t.state == 'merging' or t.state == 'review' or FALLEN[t.state] then
  arrive(t, A.commit, nil, A.published_base, superseded(t))
  stir_sweep(t.repo)
end
issue_task_tickets()
return {}
