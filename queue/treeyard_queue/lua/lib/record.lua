-- A task's record, and the one function that changes its state: `move`.

local ENDED = set_of({ 'landed', 'published', 'done', 'failed', 'cancelled' })
local FALLEN = set_of({ 'failed', 'cancelled' })

local function load(id)
  local t = hash(key('task', id))
  t.id = id
  if t.state then effort = effort + 4 + (#(t.contract or '') + #(t.feedback or '') + #(t.answer or '')) / 1024 end
  return t.state and t or nil
end

-- Set fields, in Redis and in `t`. False removes one.
local function put(t, fields)
  local set, unset = {}, {}
  for field, value in pairs(fields) do
    if value then
      t[field] = tostring(value)
      set[#set + 1], set[#set + 2] = field, t[field]
    elseif t[field] then
      t[field] = nil
      unset[#unset + 1] = field
    end
  end
  if #set > 0 then R('HSET', key('task', t.id), unpack(set)) end
  if #unset > 0 then R('HDEL', key('task', t.id), unpack(unset)) end
end

local function add(t, field, amount)
  put(t, { [field] = number(t[field]) + (amount or 1) })
end

-- Put a task in, or take it out of, the counts and the index of its state.
local function tally(t, change)
  R('HINCRBY', key('counts'), (t.repo or '') .. '|' .. t.state, change)
  if change > 0 then R('ZADD', key('state', t.state), t.seq, t.id) else R('ZREM', key('state', t.state), t.id) end
end

local function announce(t)
  R('XADD', key('events'), 'MAXLEN', '~', MAX_EVENTS, '*', 'task', t.id, 'repo', t.repo or '', 'state', t.state,
    'stage', t.stage or '', 'round', t.round or 0, 'code', t.code or '')
end

-- The name under which a running task is counted. Its agent may be changed while it runs.
local function seat_of(t)
  return t.seat or t.agent
end

-- Count a running task under another name. False if that agent is at its max_concurrent.
local function take_seat(t, agent)
  if seat_of(t) == agent then return true end
  if free_seats(agent) == 0 then return false end
  R('HINCRBY', key('running'), seat_of(t), -1)
  R('HINCRBY', key('running'), agent, 1)
  put(t, { seat = agent })
  return true
end

-- Take a task out of whatever line or lease its state gives it.
local function unplace(t)
  if t.state == 'queued' then
    if t.lane then
      R('ZREM', key('ready', t.lane), t.id)
      if R('EXISTS', key('ready', t.lane)) == 0 then R('SREM', key('lanes'), t.lane) end
    end
    for _, line in ipairs({ 'ready-since', 'pinned', 'delayed', 'unrouted' }) do R('ZREM', key(line), t.id) end
    R('ZREM', key('contending', t.repo or ''), t.id)
    R('HDEL', key('red-waiters', t.repo or ''), t.id)
    put(t, { lane = false, resumes_at = false })
  elseif t.state == 'running' then
    R('ZREM', key('leases'), t.id)
    R('HINCRBY', key('running'), seat_of(t), -1)
    put(t, { seat = false, token = false, holder = false })
  elseif t.state == 'merging' then
    R('ZREM', key('merging', t.repo), t.id)
    put(t, { presenting = false })
  elseif ENDED[t.state] then
    R('ZREM', key('ended'), t.id)
    R('ZREM', key('logged'), t.id)
    put(t, { ended = false })
  end
end

-- Add a step to the timeline. One with `reason.said`, a person's words, is kept in a list that is never
-- trimmed, and the timeline holds its number there.
local function add_step(t, reason)
  local step = cjson.encode({
    at = WALL, state = t.state, stage = t.stage, round = number(t.round), attempt = number(t.attempt), host = t.host,
    reason = reason.code and { code = reason.code, message = reason.message }, said = reason.said,
    by = t.id == A.id and A.by or nil,
  })
  if reason.said then step = R('RPUSH', key('said', t.id), step) end
  R('RPUSH', key('history', t.id), step)
  R('LTRIM', key('history', t.id), -MAX_HISTORY, -1)
end

local function move(t, state, stage, reason)
  local phase = t.stage or t.state
  if not ENDED[phase] then
    local spent = math.max(0, NOW - number(t.since))
    add(t, 'time:' .. phase, spent)
    observe('stage_duration_seconds|stage=' .. phase, spent)
  end
  if not (state == 'running' and t.state == 'running') then unplace(t) end
  tally(t, -1)
  reason = reason or {}
  put(t, {
    state = state, stage = stage or false, since = NOW, code = reason.code or false, message = reason.message or false,
  })
  tally(t, 1)
  announce(t)
  add_step(t, reason)
end

-- The running task that the caller's fencing token is good for.
local function leased()
  local t = load(A.id)
  return t and t.state == 'running' and t.token == tostring(A.token) and t or nil
end

local STALE = refuse('lease_lost', 'The lease is no longer ours.')

local function unknown_task(id)
  return refuse('not_found', 'No task has the id "' .. id .. '". `treeyard list` shows the tasks.')
end

-- What is left of an expired task.
local function tombstone(id)
  local text = R('HGET', key('expired'), id)
  if not text then return nil end
  local t = cjson.decode(text)
  t.id, t.expired = id, '1'
  return t
end

-- How far a task has come, without the cost of loading it. `state` is nil if there is no such task.
local function outcome_of(id)
  local state, repo, reached = unpack(R('HMGET', key('task', id), 'state', 'repo', 'reached'))
  return state and { id = id, state = state, repo = repo, reached = reached } or tombstone(id) or {}
end

-- Whether the tasks that are after this one may go on.
local function satisfies(t)
  return t.state == 'landed' or t.state == 'done' or t.reached
end

-- Set fields of a task, or of what is left of an expired one.
local function amend(t, fields)
  if not t.expired then return put(t, fields) end
  local kept = cjson.decode(R('HGET', key('expired'), t.id))
  for field, value in pairs(fields) do kept[field], t[field] = tostring(value), tostring(value) end
  R('HSET', key('expired'), t.id, cjson.encode(kept))
end
