-- A task as callers see it, with the reason why it waits worked out from the state of the fleet.

local function reason_of(code, message)
  return { code = code, message = message }
end

local BACKLOG = reason_of('backlog', 'A change to many tasks is still being applied, so counts are incomplete.')

local function unserved(queue, repo, agent)
  local ok, blocked = served(queue, nil, repo, agent)
  if ok then return nil end
  local whose = repo and served(queue) and ' for ' .. repo .. (agent and agent ~= NO_AGENT and ' and ' .. agent or '') or ''
  return blocked or reason_of('no_workers', 'No worker serves the ' .. queue .. ' queue' .. whose .. '. Start one with `treeyard up`.')
end

local function sweep_block(repo)
  if control.sweep_paused then
    return reason_of('paused', 'Landings are paused. `treeyard resume --sweep` lets them go on.')
  end
  local block = R('HGET', key('sweep', repo), 'block')
  local barred = select(2, served('sweep', nil, repo))
  return barred or (block and cjson.decode(block)) or unserved('sweep', repo)
end

-- What keeps a repo's forge from being polled.
local function forge_block(repo)
  local block, deadline = unpack(R('HMGET', key('forge', repo), 'block', 'deadline'))
  if block and next(live_workers()) then return cjson.decode(block) end
  if NOW - number(deadline) < WORKER_SILENCE then return nil end
  return select(2, served('tasks', nil, repo)) or reason_of('no_workers',
    'No host polls the forge of ' .. repo .. '. Run `treeyard up` on one whose config has its forge table.')
end

local function lane_block(t)
  if control.paused then return reason_of('paused', 'Claims are paused. `treeyard resume` lets them go on.') end
  local block = t.agent and hold_on(t.agent) or unserved('tasks')
  if block then return block end
  for _, kind in ipairs({ 'repo', 'agent' }) do
    if t[kind] and t[kind] ~= NO_AGENT and not catalog()[kind][t[kind]] and not (kind == 'repo' and catalog().former[t.repo]) then
      return reason_of('unknown_' .. kind, 'No host has the ' .. kind .. ' "' .. t[kind] .. '" in its config.')
    end
  end
  block = t.repo and t.agent and unserved('tasks', t.repo, t.agent)
  if block then return block end
  if free_slots() <= 0 then return reason_of('no_slot', 'All ' .. cap() .. ' slots are in use.') end
  if t.agent and room_for(t.agent) == 0 then
    return reason_of('no_slot', 'Agent ' .. t.agent .. ' is at its max_concurrent.')
  end
end

-- That every worker which could take this task, or its repo's sweep, is at other work.
local function all_busy(queue, t)
  local host = queue == 'tasks' and t.lane and select(3, lane_parts(t.lane)) or ''
  for _, worker in pairs(live_workers()) do
    local able = set_of(worker.queues)[queue] and (host == '' or worker.host == host) and not worker.blocked[queue]
      and offers(worker.host, t.repo, queue == 'tasks' and lane_agent(t)) and not refusal(worker.host, queue, t.repo)
    if able and not worker.busy then return nil end
  end
  if host ~= '' then return reason_of('no_slot', 'It waits for a worker on host ' .. host .. ', which has its workspace.') end
  return reason_of('no_slot', 'Every worker that could ' .. (queue == 'tasks' and 'run' or 'land') .. ' it is busy.')
end

-- That the one host on which this task may run cannot run it.
local function stranded(t)
  if not t.stays then return nil end
  local ok, blocked = served('tasks', t.host, t.repo, lane_agent(t))
  if ok or blocked then return blocked end
  return reason_of('no_workers', 'Its latest work is on host ' .. t.host .. ', which has no worker for it. Run `treeyard up` there. ' ..
    '`treeyard retry ' .. t.id .. '` lets another host go on without that work.')
end

local function giving_way(repo)
  return cjson.decode(R('HGET', key('sweep', repo), 'giving_way') or '{}')
end

local function awaiting_sweeper(t)
  return R('HEXISTS', key('sweep', t.repo), 'holder') == 0 and sweep_is_wanted(t.repo) and all_busy('sweep', t)
end

local blocks = {}

local function cached(name, work_out, subject)
  if blocks[name] == nil then blocks[name] = work_out(subject) or false end
  return blocks[name] or nil
end

local function why(t)
  local own = t.code and { code = t.code, message = t.message, resumes_at = tonumber(t.resumes_at) }
  if t.state == 'proposed' or t.presenting then return cached('forge ' .. t.repo, forge_block, t.repo) or own end
  if t.state == 'merging' then
    local rival = cached('giving way ' .. t.repo, giving_way, t.repo)[t.id]
    if rival and R('HEXISTS', key('task', rival), 'paths') == 0 then rival = nil end
    return cached(t.repo, sweep_block, t.repo)
      or (rival and reason_of('conflict', 'It lets ' .. rival .. ' land first, which has lost several races for the same path.'))
      or cached('sweeper ' .. t.repo, awaiting_sweeper, t)
  end
  if t.state ~= 'queued' or t.resumes_at then return own end
  local needs = t.after and R('SRANDMEMBER', key('needs', t.id), 5) or {}
  if #needs > 0 then
    table.sort(needs)
    return reason_of('waiting_for', 'It waits for the target to have ' .. table.concat(needs, ', ') .. '.')
  end
  if t.paths and not t.lane then
    return reason_of('conflict', 'It waits its turn: another task is resolving a conflict on the same path.')
  end
  local lane = { repo = t.repo, agent = lane_agent(t) }
  return cached((lane.repo or '') .. ' ' .. (lane.agent or ''), lane_block, lane) or stranded(t) or own
    or (t.lane and cached('busy ' .. t.lane, function() return all_busy('tasks', t) end))
    or (not t.lane and backlog_turn() and BACKLOG) or nil
end

local function shown_reason(reason)
  return reason and { code = reason.code, message = reason.message, resumes_at = on_the_wall(reason.resumes_at) }
end

-- A copy of the record, less what only the task's own worker needs.
local function view(t)
  local shown = { reason = shown_reason(why(t)) }
  for field, value in pairs(t) do shown[field] = value end
  shown.since = on_the_wall(t.since)
  shown.feedback, shown.token, shown.holder, shown.remarks, shown.reply = nil, nil, nil, nil, nil
  return shown
end

local function worker_view(t)
  return {
    task = view(t), token = t.token, feedback = t.feedback,
    said = t.told and R('LRANGE', key('said', t.id), 0, -1),
  }
end
