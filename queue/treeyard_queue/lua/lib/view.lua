-- A task as callers see it, with the reason why it waits worked out from the state of the fleet.

local function reason_of(code, message)
  return { code = code, message = message }
end

local function unserved(queue, repo, agent)
  local ok, blocked = served(queue, nil, repo, agent)
  if ok then return nil end
  local whose = repo and served(queue) and ' for ' .. repo .. (agent and ' and ' .. agent or '') or ''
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

local function lane_block(t)
  if control.paused then return reason_of('paused', 'Claims are paused. `treeyard resume` lets them go on.') end
  local block = t.agent and hold_on(t.agent) or unserved('tasks')
  if block then return block end
  for _, kind in ipairs({ 'repo', 'agent' }) do
    if t[kind] and not catalog()[kind][t[kind]] and not (kind == 'repo' and catalog().former[t.repo]) then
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

local blocks = {}

local function cached(name, work_out, subject)
  if blocks[name] == nil then blocks[name] = work_out(subject) or false end
  return blocks[name] or nil
end

local function why(t)
  local own = t.code and { code = t.code, message = t.message, resumes_at = tonumber(t.resumes_at) }
  if t.state == 'merging' then return cached(t.repo, sweep_block, t.repo) end
  if t.state ~= 'queued' or t.resumes_at then return own end
  local needs = t.after and R('SRANDMEMBER', key('needs', t.id), 5) or {}
  if #needs > 0 then
    table.sort(needs)
    return reason_of('waiting_for', 'It waits for the target to have ' .. table.concat(needs, ', ') .. '.')
  end
  if t.paths and not t.lane then
    return reason_of('conflict', 'It waits its turn: another task is resolving a conflict on the same path.')
  end
  return cached((t.repo or '') .. ' ' .. (t.agent or ''), lane_block, t) or own
end

local function shown_reason(reason)
  return reason and { code = reason.code, message = reason.message, resumes_at = on_the_wall(reason.resumes_at) }
end

-- A copy of the record, less what only the task's own worker needs.
local function view(t)
  local shown = { reason = shown_reason(why(t)) }
  for field, value in pairs(t) do shown[field] = value end
  shown.since = on_the_wall(t.since)
  shown.feedback, shown.token, shown.holder = nil, nil, nil
  return shown
end

local function worker_view(t)
  return { task = view(t), token = t.token, feedback = t.feedback, daily_budget_left = daily_budget_left(t.agent) }
end
