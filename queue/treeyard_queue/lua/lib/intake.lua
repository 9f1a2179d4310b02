-- Checking contracts, and making tasks of them.
--
-- A batch too large for one script is staged part by part in the hash `batch:<name>`, where nobody sees it and
-- where it expires if its client dies. One script then accepts it, and its tasks are made from the backlog.
-- The hash has a field for each new id, and others that start with '#', as no id does.

local function bad_entry(c, field, code, problem)
  return refuse(code, 'entry ' .. c.entry .. ': ' .. field .. ': ' .. problem, { entry = c.entry, field = field })
end

local function id_conflict(c, id)
  return bad_entry(c, 'id', 'id_conflict', '"' .. id .. '" already names a different contract; choose another id')
end

local function differs(a, b)
  return a.digest ~= b.digest or (a.repo and b.repo and a.repo ~= b.repo) or (a.agent and b.agent and a.agent ~= b.agent)
end

local function route(c, names, defaults)
  for _, kind in ipairs({ 'repo', 'agent' }) do
    local known = names[kind]
    if #known > 0 and not (kind == 'agent' and c.no_agent) then
      local choices = table.concat(known, ', ')
      c[kind] = c[kind] or defaults[kind]
      if not c[kind] then return bad_entry(c, kind, 'ambiguous_' .. kind, 'is required; choose from: ' .. choices) end
      if not catalog()[kind][c[kind]] then
        return bad_entry(c, kind, 'unknown_' .. kind, '"' .. c[kind] .. '" is in no worker\'s config; known: ' .. choices)
      end
    end
  end
  local agent = c.agent and catalog().agent[c.agent]
  if c.budget and agent and not agent.reports_cost then
    local problem = 'agent "' .. c.agent .. '" reports no cost, so a budget could not be kept'
    return bad_entry(c, 'budget_usd', 'invalid_contract', problem)
  end
end

local function staged_in(batch, id)
  local text = batch and R('HGET', key('batch', batch), id)
  return text and cjson.decode(text)
end

-- A refusal; or nil, the contracts that are new, and about how much memory their tasks will take.
local function check_contracts(contracts, batch)
  local names = { repo = names_of('repo'), agent = names_of('agent') }
  local defaults = { repo = default_of('repo'), agent = default_of('agent') }
  local seen, fresh, bytes = {}, {}, 0
  for _, c in ipairs(contracts) do
    local known = seen[c.id] or load(c.id) or tombstone(c.id) or staged_in(batch, c.id)
    if known and differs(known, c) then return id_conflict(c, c.id) end
    if not known then
      local refused = not A.routed and route(c, names, defaults)
      if refused then return refused end
      for _, id in ipairs(c.outside or {}) do
        if not outcome_of(id).state then
          return bad_entry(c, 'after', 'unknown_dependency', 'no task has the id "' .. id .. '"')
        end
      end
      fresh[#fresh + 1], c.by = c, A.by
      -- Redis packs a hash tightly only while all its values are within 64 bytes.
      bytes = bytes + TASK_BYTES * (#c.contract > 64 and 2 or 1) + 1.25 * #c.contract + AFTER_BYTES * #(c.after or {})
    end
    seen[c.id] = known or c
  end
  return nil, fresh, math.ceil(bytes)
end

-- A refusal if there is no room for so many new tasks, or LATER if dropping logs may make some.
local function lack_of_room(tasks, bytes)
  if tasks == 0 then return nil end
  local most = tonumber(A.max_queued or control.max_queued) or MAX_QUEUED
  if R('ZCARD', key('state', 'queued')) + tasks > most then
    return refuse('queue_full', 'The queue holds at most ' .. most .. ' tasks (max_queued). Send these again later.')
  end
  if room_under(TASK_SHARE) >= bytes then return nil end
  -- No log is dropped for a batch that an empty Redis could not hold.
  if holds_logs() and room_under(TASK_SHARE) - room_under(0) >= (PAST_MAXMEMORY and 0 or bytes) then
    defer('shed', TASK_SHARE, bytes)
    return LATER
  end
  return refuse(REDIS_FULL.code, REDIS_FULL.message)
end

local function discard_batch(batch)
  R('UNLINK', key('batch', batch))
  R('SREM', key('batches'), batch)
end

local BATCH_LOST = refuse('redis_unreachable',
  'Redis lost the first parts of this batch, and accepted none of it. It is safe to send the request again.')

local function staged_batches()
  local staged = {}
  for _, batch in ipairs(R('SMEMBERS', key('batches'))) do
    if R('EXISTS', key('batch', batch)) == 1 then staged[#staged + 1] = batch else discard_batch(batch) end
  end
  return staged
end

-- A staged batch found this id free. It no longer is.
local function overtake(batch, c)
  local staged = staged_in(batch, c.id)
  if not staged then return end
  R('HINCRBY', key('batch', batch), '#tasks', -1)
  if differs(staged, c) then R('HSETNX', key('batch', batch), '#refusal', cjson.encode(id_conflict(staged, c.id))) end
end

local function create_task(c, seq, accepted)
  local t = { id = c.id }
  if c.ask then require_format(2) end
  put(t, {
    contract = c.contract, digest = c.digest, repo = c.repo, agent = c.agent, max_rounds = c.max_rounds,
    state = 'queued', created = accepted, since = NOW, seq = seq, after = c.after and 1, no_agent = c.no_agent and 1,
    rank = string.format('%.0f', seq - c.priority * 2 ^ 40), enqueued_by = c.by,
  })
  R('ZADD', key('all'), t.seq, t.id)
  tally(t, 1)
  announce(t)
  local fallen
  for _, id in ipairs(c.after or {}) do
    -- It has no state yet if it comes later in the batch.
    local dependency = outcome_of(id)
    if not satisfies(dependency) then
      R('SADD', key('needs', c.id), id)
      R('SADD', key('dependants', id), c.id)
      if dependency.state == 'published' and R('SADD', key('awaited', dependency.repo), id) == 1 then
        stir_sweep(dependency.repo)
      end
      fallen = fallen or (FALLEN[dependency.state] and dependency)
    end
  end
  if fallen then give_up(t, 'failed', dependency_failed(fallen)) else place(t) end
  return t
end

-- Their places in enqueue order are `before` plus their entry numbers. Returns the tasks by id.
local function create_tasks(contracts, before, accepted)
  local staged, tasks = staged_batches(), {}
  for _, c in ipairs(contracts) do
    tasks[c.id] = create_task(c, before + c.entry, accepted)
    for _, batch in ipairs(staged) do overtake(batch, c) end
  end
  if #contracts > 0 then count('tasks_enqueued', #contracts) end
  return tasks
end

function STEPS.create(batch, part, before, accepted)
  local text = R('HGET', key('batch', batch), '#' .. part)
  if not text then return discard_batch(batch) end
  R('HDEL', key('batch', batch), '#' .. part)
  defer('create', batch, part + 1, before, accepted)
  effort = effort + #text / 256
  local fresh = {}
  for _, c in ipairs(cjson.decode(text)) do
    if not outcome_of(c.id).state then fresh[#fresh + 1] = c end
  end
  create_tasks(fresh, before, accepted)
end
