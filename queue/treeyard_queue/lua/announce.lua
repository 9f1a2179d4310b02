-- A host states its config. Returns whether tasks are left that were waiting for one.

A.catalog.at = NOW
for repo, own in pairs(A.catalog.standings or {}) do
  local before = cjson.decode(R('HGET', key('catalog'), A.host) or '{}').standings
  before = before and before[repo]
  own.since, own.edited = NOW, before ~= nil
  if before and not looser(own, before) and not looser(before, own) then own.since, own.edited = before.since, before.edited end
end
R('HSET', key('catalog'), A.host, cjson.encode(A.catalog))
register_destinations()
R('HSETNX', key('hosts'), A.host, cjson.encode({ seen = NOW }))
-- The first host seeds the cap and may revise it. A host that joins later does not change it.
if not control.seeded_by or control.seeded_by == A.host or R('HEXISTS', key('catalog'), control.seeded_by) == 0 then
  control.seeded_limit = A.max_concurrent
  R('HSET', key('control'), 'seeded_limit', A.max_concurrent, 'seeded_by', A.host)
end
R('HSET', key('control'), 'max_queued', A.max_queued)
R('HSET', key('retention'), A.host, cjson.encode({ keep_tasks = A.keep_tasks, keep_logs = A.keep_logs, seen = NOW }))
-- A worker that has just started may have a new key.
for agent, hold in pairs(A.starting and json_hash(key('holds')) or {}) do
  if hold.code == 'bad_credentials' and A.catalog.agents[agent] then R('HDEL', key('holds'), agent) end
end
if A.starting then wake_refused({ bad_credentials = true }) end
local more = route_some()
for repo, own in pairs(A.catalog.standings or {}) do
  -- Redis may have been restored, so the sweep looks for tasks that wait for a person but have landed since.
  for _, state in ipairs(own.mismatch and {} or { 'review', 'failed', 'cancelled' }) do
    if number(R('HGET', key('counts'), repo .. '|' .. state)) > 0 then
      R('SADD', key('repos'), repo)
      R('HSET', key('sweep', repo), 'look', 1)
    end
  end
  issue_sweep_ticket(repo)
end
issue_task_tickets()
return { more = more }
