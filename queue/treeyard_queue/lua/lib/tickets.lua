-- Tickets are RQ jobs that say "look for work". A spare one does nothing, and a lost one is replaced.

local function rq_queue(...)
  return QUEUE_PREFIX .. table.concat({ ... }, '.')
end

local function push_ticket(queue, job, args, id)
  id = id or 'treeyard-' .. R('INCR', key('tickets'))
  R('HSET', 'rq:job:' .. id, 'data', '["' .. job .. '",null,' .. args .. ',{}]', 'description', job,
    'origin', queue, 'status', 'queued', 'timeout', -1, 'result_ttl', 0, 'failure_ttl', 60)
  R('EXPIRE', 'rq:job:' .. id, 86400)
  R('SADD', 'rq:queues', 'rq:queue:' .. queue)
  R('RPUSH', 'rq:queue:' .. queue, id)
end

local function top_up(queue, wanted, job, args)
  for _ = R('LLEN', 'rq:queue:' .. queue) + 1, wanted do push_ticket(queue, job, args) end
end

-- A lane holds the ready tasks of one repo and agent, for one host or (with an empty host) for any.
local function lane_parts(lane)
  return lane:match('^(%S+) (%S+) (%S*)$')
end

local function issue_task_tickets()
  local free = control.paused and 0 or free_slots()
  if free <= 0 then return end
  local wanted, listening = {}, {}
  for _, worker in pairs(live_workers()) do
    if set_of(worker.queues).tasks and not worker.blocked.tasks then listening[worker.host] = true end
  end
  for _, lane in ipairs(R('SMEMBERS', key('lanes'))) do
    local repo, agent, host = lane_parts(lane)
    -- A host that cannot run the lane would take its tickets for nothing, again and again.
    local able, everyone = {}, host == ''
    for other in pairs(listening) do
      if offers(other, repo, agent) and not refusal(other, 'tasks', repo) then
        if host == '' or host == other then able[#able + 1] = other end
      else
        everyone = false
      end
    end
    local ready = math.min(R('ZCARD', key('ready', lane)), room_for(agent))
    for _, taker in ipairs(everyone and { '' } or able) do wanted[taker] = (wanted[taker] or 0) + ready end
  end
  for host, ready in pairs(wanted) do
    if host ~= '' then top_up(rq_queue('tasks', host), math.min(ready, free), 'task', '[]') end
  end
  top_up(rq_queue('tasks'), math.min(wanted[''] or 0, free), 'task', '[]')
end

local function sweep_is_wanted(repo)
  local sweep = hash(key('sweep', repo))
  if sweep.holder or number(sweep.rests_until) > NOW then return false end
  if sweep.look or sweep.staging then return true end
  if not control.sweep_paused and R('EXISTS', key('merging', repo)) == 1 then return true end
  return R('EXISTS', key('open-pushes', repo), key('red-waiters', repo), key('awaited', repo),
    key('spent-refs', repo)) > 0
end

local function issue_sweep_ticket(repo)
  if sweep_is_wanted(repo) then top_up(rq_queue('sweep', repo), 1, 'sweep', cjson.encode({ repo })) end
end

-- There is news for the sweep: it must not rest, even if it is about to.
local function stir_sweep(repo)
  R('SADD', key('repos'), repo)
  R('HSET', key('sweep', repo), 'stirred', 1, 'rests_until', 0)
  issue_sweep_ticket(repo)
end

-- A task that has never run has no host.
local function issue_duty_ticket(host, duty)
  if not host then return end
  local queue, id = rq_queue('maintenance', host), 'treeyard-' .. host .. '-' .. duty
  for _, waiting in ipairs(R('LRANGE', 'rq:queue:' .. queue, 0, -1)) do
    if waiting:sub(1, #id + 1) == id .. '-' then return end
  end
  push_ticket(queue, 'duty', cjson.encode({ duty }), id .. '-' .. R('INCR', key('tickets')))
end
