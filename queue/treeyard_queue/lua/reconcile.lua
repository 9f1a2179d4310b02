-- The fleet's clockwork. Every worker offers to run it; one does, unless another just has.

if not A.force and math.abs(NOW - number(control.reconciled)) < 0.5 then return {} end
keep_time()
local repos = R('SMEMBERS', key('repos'))

local function due(line, before, most)
  return R('ZRANGEBYSCORE', key(line), '-inf', before, 'LIMIT', 0, most)
end

-- If nobody could reach Redis for a while, nobody could renew either. Give everyone time to.
-- A clock that is set forward looks the same.
if NOW - number(control.reconciled) > OUTAGE then
  for _, id in ipairs(R('ZRANGE', key('leases'), 0, -1)) do R('ZADD', key('leases'), NOW + LEASE, id) end
  for _, repo in ipairs(repos) do
    if R('HEXISTS', key('sweep', repo), 'holder') == 1 then
      R('HSET', key('sweep', repo), 'deadline', tostring(NOW + LEASE))
    end
  end
  control.steady_since = NOW
  R('HSET', key('control'), 'steady_since', tostring(NOW))
end
R('HSET', key('control'), 'reconciled', tostring(NOW))

for _, entry in bounded(due('leases', NOW, 1000)) do end_lease(entry, 'expired') end
for _, id in bounded(due('delayed', NOW, 1000)) do requeue(load(id)) end
route_some()

if NOW - number(control.steady_since) > OUTAGE then
  for _, id in bounded(R('ZRANGE', key('pinned'), 0, 199)) do
    local t = load(id)
    -- While its agent is held or full, no other host could run it either, so its wait for this one has not begun.
    if control.paused or room_for(lane_agent(t)) == 0 then R('ZADD', key('pinned'), NOW, id) end
    if NOW - number(R('ZSCORE', key('pinned'), id)) > AFFINITY or not served('tasks', t.host, t.repo, lane_agent(t)) then
      unplace(t)
      place(t, true)
    end
  end
end

for _, id in bounded(due('logged', NOW - retention('keep_logs'), 200)) do drop_logs(id) end
for _, id in bounded(due('ended', NOW - retention('keep_tasks'), 200)) do
  local t = load(id)
  drop_logs(id)
  unplace(t)
  tally(t, -1)
  R('HSET', key('expired'), id, cjson.encode({
    digest = t.digest, state = t.state, repo = t.repo, commit = t.commit, reached = t.reached,
    published_base = t.published_base,
  }))
  if t.attempt and t.state ~= 'landed' and t.state ~= 'published' then
    R('SADD', key('spent-refs', t.repo), id)
    stir_sweep(t.repo)
  end
  for _, need in ipairs(R('SMEMBERS', key('needs', id))) do R('SREM', key('dependants', need), id) end
  R('ZREM', key('all'), id)
  for _, part in ipairs({ 'task', 'history', 'said', 'needs', 'fallen', 'diff', 'gates' }) do R('UNLINK', key(part, id)) end
end

for name, worker in pairs(json_hash(key('workers'))) do
  if NOW - worker.seen > 600 then R('HDEL', key('workers'), name) end
end
for host, promise in pairs(json_hash(key('retention'))) do
  if NOW - promise.seen > math.max(promise.keep_tasks, promise.keep_logs, FORGET_HOST) then R('HDEL', key('retention'), host) end
end
for host, seen in pairs(json_hash(key('hosts'))) do
  if NOW - seen.seen > FORGET_HOST then
    for _, registry in ipairs({ 'hosts', 'catalog' }) do R('HDEL', key(registry), host) end
    for _, queue in ipairs({ rq_queue('tasks', host), rq_queue('maintenance', host) }) do
      R('UNLINK', 'rq:queue:' .. queue)
      R('SREM', 'rq:queues', 'rq:queue:' .. queue)
    end
  end
end

for _, repo in ipairs(repos) do
  local deadline = R('HGET', key('sweep', repo), 'deadline')
  if deadline and tonumber(deadline) < NOW then
    count('lease_expiries|cause=expired')
    free_sweep(repo)
  end
  issue_sweep_ticket(repo)
end
make_room_for_logs()
work_off()
return {}
