-- The fleet at a glance. Its cost does not depend on how many tasks are queued.

local tasks = {}
for field, amount in pairs(hash(key('counts'))) do
  local repo, state = field:match('^(.*)|(.*)$')
  tasks[repo] = tasks[repo] or {}
  tasks[repo][state] = tonumber(amount)
end
for repo in pairs(catalog().repo) do tasks[repo] = tasks[repo] or {} end

local blockers = {}
local function blocker(subject, reason)
  if not reason then return end
  blockers[#blockers + 1] = shown_reason(reason)
  blockers[#blockers].subject = subject
end
if room_under(TASK_SHARE) < 0 then blocker('redis', REDIS_FULL) end
if backlog_turn() then blocker('redis', BACKLOG) end
if control.paused then blocker('tasks', lane_block({})) end
if R('EXISTS', key('state', 'queued')) == 1 and not select(2, served('tasks')) then blocker('tasks', unserved('tasks')) end
for agent in pairs(catalog().agent) do blocker('agent ' .. agent, hold_on(agent)) end
for _, name in ipairs(R('SMEMBERS', key('destinations'))) do blocker('notify ' .. name, notify_failure(name)) end

local waits = {}
for _, shown in ipairs(blockers) do waits[shown.code] = true end
-- Tasks that could start, but for want of a host that can run them, or of a cap above 0.
for _, lane in ipairs(R('SMEMBERS', key('lanes'))) do
  local repo, agent = lane_parts(lane)
  local block = lane_block({ repo = repo, agent = agent })
  local of_a_host = block and block == select(2, served('tasks', nil, repo, agent))
  if block and not waits[block.code] and not of_a_host and (block.code ~= 'no_slot' or cap() == 0) then
    blocker('tasks', block)
    waits[block.code] = true
  end
end
-- Of many delayed tasks, a sample from the whole line.
local delayed = R('ZCARD', key('delayed'))
for at = 0, delayed - 1, math.max(1, math.ceil(delayed / 100)) do
  local id = R('ZRANGE', key('delayed'), at, at)[1]
  local code = R('HGET', key('task', id), 'code') or ''
  -- One that waits for the target is shown with its repo's sweep.
  local for_target = R('HEXISTS', key('red-waiters', R('HGET', key('task', id), 'repo') or ''), id) == 1
  if code ~= 'target_red' and not for_target and not waits[code] then
    blocker('tasks', why(load(id)))
    waits[code] = true
  end
end

for _, id in ipairs(R('ZRANGE', key('leases'), 0, 199)) do
  local code = R('HGET', key('task', id), 'code')
  if code == 'remote_unreachable' and not waits[code] then
    blocker('tasks', why(load(id)))
    waits[code] = true
  end
end

local hosts, workers = {}, {}
for name, host in pairs(json_hash(key('hosts'))) do
  host.name, host.alive, host.seen = name, false, on_the_wall(host.seen)
  hosts[name] = host
end
for name, worker in pairs(live_workers()) do
  worker.name = name
  workers[#workers + 1] = worker
  hosts[worker.host].alive = true
  hosts[worker.host].blocked = hosts[worker.host].blocked or worker.blocked.tasks or worker.blocked.sweep
end
for name, host in pairs(hosts) do
  blocker('host ' .. name, host.blocked)
  local entry = host.alive and announced()[name] or {}
  for _, notice in ipairs(entry.notices or {}) do blocker('host ' .. name, notice) end
  for repo, own in pairs(entry.standings or {}) do
    if not own.held then blocker('host ' .. name, refusal(name, 'sweep', repo)) end
  end
end

local sweeps, tickets = {}, { tasks = R('LLEN', 'rq:queue:' .. rq_queue('tasks')), sweep = 0, maintenance = 0 }
for repo in pairs(tasks) do
  local sweep, waiting = hash(key('sweep', repo)), R('ZCARD', key('merging', repo))
  local block = (waiting > 0 or control.sweep_paused) and sweep_block(repo) or nil
  local red_waiter = R('HRANDFIELD', key('red-waiters', repo))
  local red = red_waiter and why(load(red_waiter)) or nil
  if block and red and block.code ~= red.code then blocker('sweep ' .. repo, red) end
  block = block or red
  if repo ~= '' then
    local train = {}
    for _, car in ipairs(cjson.decode(sweep.train or '{}')) do
      if R('ZSCORE', key('merging', repo), car.id) then train[#train + 1] = car end
    end
    sweeps[repo] = {
      host = sweep.host, tip = sweep.tip, tip_at = tonumber(sweep.tip_at), waiting = waiting,
      blocked = shown_reason(block), train = train,
    }
    blocker('sweep ' .. repo, block)
    -- A block that nobody has met for an hour is that of a forge which has left the config.
    local polled, blocked = unpack(R('HMGET', key('forge', repo), 'deadline', 'block'))
    if R('EXISTS', key('pulls', repo)) == 1 or (blocked and next(live_workers()) and NOW - polled < 3600) then
      blocker('forge ' .. repo, forge_block(repo))
    end
    local unmerged = R('SRANDMEMBER', key('awaited', repo))
    blocker('tasks', unmerged and reason_of('waiting_for', 'Tasks wait for the branch treeyard/' .. unmerged .. ' to be merged.'))
    tickets.sweep = tickets.sweep + R('LLEN', 'rq:queue:' .. rq_queue('sweep', repo))
  end
end
for name in pairs(hosts) do
  for _, queue in ipairs({ 'tasks', 'maintenance' }) do
    tickets[queue] = tickets[queue] + R('LLEN', 'rq:queue:' .. rq_queue(queue, name))
  end
end

local oldest = R('ZRANGE', key('ready-since'), 0, 0, 'WITHSCORES')[2]
return {
  now = WALL, slots = { limit = cap(), in_use = R('ZCARD', key('leases')) },
  paused = control.paused ~= nil, sweep_paused = control.sweep_paused ~= nil,
  tasks = tasks, ready = R('ZCARD', key('ready-since')), oldest_queued_age = oldest and math.max(0, NOW - oldest) or 0,
  agents = names_of('agent'), hosts = hosts, workers = workers, tickets = tickets, sweeps = sweeps, blockers = blockers,
  counters = A.metrics and hash(key('counters')) or nil, histograms = A.metrics and hash(key('histograms')) or nil,
}
