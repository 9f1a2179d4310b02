-- The next page of the tasks whose pull request is followed, and what keeps this host from merging any.

local followed = key('pulls', A.repo)
local page, tasks = R('SSCAN', followed, A.cursor, 'COUNT', 200), {}
local FIELDS = {
  'state', 'since', 'code', 'message', 'agent', 'round', 'rank', 'head', 'pushed_rules', 'presenting', 'pull_number',
  'pull_ending', 'remarks', 'answering', 'reply', 'failed_checks', 'failure_told', 'review_rounds',
  'reviewed_head',
}
for _, id in ipairs(page[2]) do
  local t, values = { id = id }, R('HMGET', key('task', id), unpack(FIELDS))
  for i, field in ipairs(FIELDS) do t[field] = values[i] or nil end
  if t.state then tasks[#tasks + 1] = t else R('SREM', followed, id) end
end
local barred = control.sweep_paused and sweep_block(A.repo) or refusal(A.host, 'sweep', A.repo)
return { tasks = tasks, cursor = page[1], barred = barred }
