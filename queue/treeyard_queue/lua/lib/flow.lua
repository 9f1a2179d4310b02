-- The moves that several scripts make: into the queue, into the sweep, and to an end.

-- Tasks that conflict on one path resolve one after another. A task owns its paths until it is through.
local function take_paths(t)
  local paths = cjson.decode(t.paths)
  for _, path in ipairs(paths) do
    local owner = R('HGET', key('resolving', t.repo), path)
    if owner and owner ~= t.id then return false end
  end
  for _, path in ipairs(paths) do R('HSET', key('resolving', t.repo), path, t.id) end
  return true
end

local function drop_paths(t)
  for _, path in ipairs(cjson.decode(t.paths or '[]')) do
    if R('HGET', key('resolving', t.repo), path) == t.id then R('HDEL', key('resolving', t.repo), path) end
  end
  put(t, { paths = false })
end

-- Put a queued task in the line where it belongs. It prefers the host that has its workspace.
local function place(t, any_host)
  if t.after and R('EXISTS', key('needs', t.id)) == 1 then return end
  local agent = lane_agent(t)
  if not (t.repo and agent) then return R('ZADD', key('unrouted'), t.rank, t.id) end
  if t.resumes_at then return R('ZADD', key('delayed'), t.resumes_at, t.id) end
  if t.paths and not take_paths(t) then return R('ZADD', key('contending', t.repo), t.rank, t.id) end
  local host = not any_host and t.host and served('tasks', t.host, t.repo, agent) and t.host or ''
  if t.stays then host = t.host elseif host ~= '' then R('ZADD', key('pinned'), NOW, t.id) end
  put(t, { lane = t.repo .. ' ' .. agent .. ' ' .. host })
  R('SADD', key('lanes'), t.lane)
  R('ZADD', key('ready', t.lane), t.rank, t.id)
  R('ZADD', key('ready-since'), NOW, t.id)
end

-- For a task whose host or agent has changed. One that is not ready yet is placed when it is.
local function place_again(t)
  if not t.lane then return end
  unplace(t)
  place(t)
end

function STEPS.contend(repo, id)
  if R('ZREM', key('contending', repo), id) == 1 then place(load(id)) end
end

function STEPS.contenders(repo)
  defer_each('contend', repo, R('ZRANGE', key('contending', repo), 0, 199))
end

local function wake_contenders(repo)
  if R('EXISTS', key('contending', repo)) == 1 then defer('contenders', repo) end
end

local function free_paths(t)
  if not t.paths then return end
  drop_paths(t)
  wake_contenders(t.repo)
end

local function requeue(t, reason, resumes_at)
  move(t, 'queued', nil, reason)
  put(t, { resumes_at = resumes_at or false })
  place(t)
end

local function to_sweep(t)
  move(t, 'merging', 'sweep')
  R('ZADD', key('merging', t.repo), t.rank, t.id)
  stir_sweep(t.repo)
end

-- The task satisfies `after`, or has fallen, or is revived. Those that are after it follow suit.
local function update_dependants(id)
  if R('EXISTS', key('dependants', id)) == 1 then defer('dependants', id, '0') end
end

-- Submitted commits are kept while another host may need them. Those that hold a secret go at once.
local function time_bundle(t)
  if not t.submission then return end
  local bundle = key('bundle', t.submission)
  if not ENDED[t.state] then return R('PERSIST', bundle) end
  local spent = t.state == 'landed' or t.state == 'published' or t.code == 'secret'
  if spent then R('UNLINK', bundle) else R('EXPIRE', bundle, KEEP_BUNDLE) end
end

local function close(t, state, reason)
  move(t, state, nil, reason)
  time_bundle(t)
  put(t, { ended = WALL })
  R('ZADD', key('ended'), NOW, t.id)
  R('ZADD', key('logged'), NOW, t.id)
  free_paths(t)
  -- Its pull request is to be closed, or told of the failure.
  if t.head and state ~= 'landed' then R('HSET', key('forge', t.repo), 'stirred', 1) end
  count('tasks_finished|repo=' .. (t.repo or '') .. '|outcome=' .. state)
  if state == 'failed' then count('task_failures|repo=' .. (t.repo or '') .. '|reason=' .. reason.code) end
end

local function dependency_failed(dependency)
  local message = 'It is after ' .. dependency.id .. ', which ended as ' .. dependency.state .. '.'
  return { code = 'dependency_failed', message = message .. ' It comes back when that task is retried or done.' }
end

-- End a task as failed or cancelled, and fail all that wait for it.
local function give_up(t, state, reason)
  close(t, state, reason)
  update_dependants(t.id)
end

-- End a task that has nothing to land, and free all that wait for it.
local function finish(t, reason)
  require_format(2)
  close(t, 'done', reason)
  update_dependants(t.id)
end

-- Give an ended task fresh budgets, and revive those that fell with it.
local function revive(t, reason)
  if t.round_owed then add(t, 'round') end
  add(t, 'rebases')
  put(t, {
    round_owed = false, deaths = false, races = false, free_rounds = math.max(0, number(t.round) - 1),
    budget_from = t['usage:cost_usd'] or false, empty_rounds = false, answer = false, review_rounds = false,
  })
  R('UNLINK', key('fallen', t.id))
  requeue(t, reason)
  time_bundle(t)
  update_dependants(t.id)
end

local function fallen_dependencies(id)
  local fallen = {}
  for _, need in ipairs(R('SMEMBERS', key('needs', id))) do
    if FALLEN[outcome_of(need).state] then fallen[#fallen + 1] = need end
  end
  return fallen
end

local function after_a_fallen_task(t)
  local fallen = fallen_dependencies(t.id)[1]
  return fallen and refuse('dependency_failed', t.id .. ' is after ' .. fallen .. '. Retry that task instead, or mark it done.')
end

function STEPS.dependants(id, cursor)
  local page = R('SSCAN', key('dependants', id), cursor, 'COUNT', 200)
  if page[1] ~= '0' then defer('dependants', id, page[1]) end
  defer_each('follow', id, page[2])
end

function STEPS.follow(need, id)
  local dependency = outcome_of(need)
  local state, code = unpack(R('HMGET', key('task', id), 'state', 'code'))
  if FALLEN[dependency.state] then
    if state == 'queued' then give_up(load(id), 'failed', dependency_failed(dependency)) end
    return
  end
  if code == 'dependency_failed' then R('SREM', key('fallen', id), need) end
  if satisfies(dependency) then
    R('SREM', key('dependants', need), id)
    local was_last = R('SREM', key('needs', id), need) == 1 and R('EXISTS', key('needs', id)) == 0
    if was_last and state == 'queued' then place(load(id)) end
  end
  if code == 'dependency_failed' and R('EXISTS', key('fallen', id)) == 0 then
    -- Remembering which are still fallen saves looking through them all as each one is revived.
    local fallen = fallen_dependencies(id)
    for _, other in ipairs(fallen) do R('SADD', key('fallen', id), other) end
    if #fallen == 0 then revive(load(id)) end
  end
end

-- Start another round with this feedback, if the budget that it draws on allows one. Else fail the task.
-- A lost race is not the work's fault, so it has a budget of its own.
local function grant_round(t, reason, feedback, race)
  put(t, { feedback = feedback })
  count('rounds_failed|repo=' .. t.repo .. '|reason=' .. reason.code)
  if race then add(t, 'races') end
  local spent = number(t.round) - number(t.free_rounds)
  local hopeless = t.no_agent or spent >= number(t.max_rounds) or number(t.empty_rounds) >= MAX_EMPTY_ROUNDS
  if (race and number(t.races) > MAX_RACES) or (not race and hopeless) then
    put(t, { round_owed = 1 })
    give_up(t, 'failed', reason)
    return false
  end
  add(t, 'round')
  if race then add(t, 'free_rounds') end
  return true
end

-- A person has more to say about work that was finished. The next round starts a fresh allowance of them.
local function grant_told_round(t)
  put(t, { feedback = false, free_rounds = t.round })
  add(t, 'round')
end

local function widen(t, allow)
  if not allow then return end
  local globs = cjson.decode(t.also_allowed or '[]')
  local known = set_of(globs)
  for _, glob in ipairs(allow) do
    if not known[glob] then globs[#globs + 1] = glob end
  end
  put(t, { also_allowed = cjson.encode(globs) })
end

local TOLD = { code = 'told', message = 'It has more instructions.' }

-- Whether the task has been told something after `heard`, the last message that its work takes account of.
local function told_since(t, heard)
  return t.told ~= nil and t.told ~= heard and not t.no_agent
end

-- Send finished work back to the queue, for its agent to hear what it has been told.
local function requeue_told(t, reason)
  grant_told_round(t)
  add(t, 'rebases')
  free_paths(t)
  requeue(t, reason)
end

-- A refusal if the task has arrived, or if a push that could still succeed has it.
local function too_late(t)
  if t.state == 'landed' or t.state == 'published' then
    return refuse('too_late', t.id .. ' has already ' .. (t.state == 'landed' and 'landed.' or 'been published.'))
  end
  if number(t.merge_asked_until) > NOW then
    return refuse('too_late', 'The forge has been asked to merge ' .. t.id .. ', and that cannot be called back.')
  end
  for _, id in ipairs(R('SMEMBERS', key('open-pushes', t.repo or ''))) do
    for _, entry in ipairs(cjson.decode(R('HGET', key('pushes', t.repo), id)).entries) do
      if entry.id == t.id then return refuse('too_late', 'A push of ' .. t.id .. ' is under way, and cannot be called back.') end
    end
  end
end

-- A task is ended from outside while it runs. Its agent lives until its worker hears of that, so the slot
-- stays taken, by an entry that is no task's id, until the worker has cleaned up or the lease runs out.
local function linger(t)
  if t.state ~= 'running' then return end
  R('ZADD', key('leases'), R('ZSCORE', key('leases'), t.id), seat_of(t) .. ' ' .. t.holder)
  R('HINCRBY', key('running'), seat_of(t), 1)
end

-- A warning if what git has is the work that `submit` replaced. A push that was given up on can still arrive.
local function superseded(t, candidate)
  if t.replaced and (not t.candidate or (candidate and candidate ~= t.candidate)) then
    local message = 'Git had its earlier work already, so the commits that replaced it came too late. Submit them under a new id.'
    return { code = 'submitted_too_late', message = message }
  end
end

-- Git has the task's commit: on the target or, with `published_base`, on the task's own branch.
-- `heard` is the last message that the commit takes account of.
local function arrive(t, commit, gated_commit, published_base, warning, heard)
  local unmerged = t.head and not gated_commit and (t.round ~= t.pushed_round or t.stays)
  if unmerged then
    local message = 'Its pull request was merged without its latest work. `treeyard checkout ' .. t.id .. '` gets that.'
    warning = { code = 'merged_early', message = message }
    put(t, { unmerged_work = 1 })
  end
  local missed = told_since(t, heard or t.pushed_heard) and 'Git had its change already, so what it was last told may have come too late.'
    or t.waiting_words and 'It was taken over before its agent was given what it was last told.'
  if missed and not (warning and warning.code == 'submitted_too_late') then
    warning = { code = 'told_too_late', message = missed .. ' Check its commit.' .. (warning and ' ' .. warning.message or '') }
  end
  put(t, { commit = commit, gated_commit = gated_commit or false, workspace = unmerged and t.workspace or false, feedback = false })
  linger(t)
  close(t, published_base and 'published' or 'landed', warning)
  R('SADD', key('spent-refs', t.repo), t.id)
  if not published_base then
    update_dependants(t.id)
  else
    put(t, { published_base = published_base })
    if R('EXISTS', key('dependants', t.id)) == 1 then R('SADD', key('awaited', t.repo), t.id) end
  end
  if t.host ~= R('HGET', key('sweep', t.repo), 'host') then issue_duty_ticket(t.host, 'recover') end
end

-- The target has a published task's change, or a person says that nobody need wait for that.
local function reach(t)
  amend(t, { reached = 1 })
  R('SREM', key('awaited', t.repo), t.id)
  update_dependants(t.id)
end

-- The task's worker is gone.
local function lose_worker(t, cause)
  count('lease_expiries|cause=' .. cause)
  add(t, 'deaths')
  if number(t.deaths) < MAX_DEATHS then
    return requeue(t, { code = 'worker_lost', message = 'Its worker was lost. It goes on from the last finished stage.' })
  end
  give_up(t, 'failed', {
    code = 'worker_lost',
    message = 'It lost its worker ' .. t.deaths .. ' times in a row. See whether it exhausts memory, then retry it.',
  })
end

local function end_lease(entry, cause)
  local agent = entry:match('^(%S+) ')
  if not agent then return lose_worker(load(entry), cause) end
  R('ZREM', key('leases'), entry)
  R('HINCRBY', key('running'), agent, -1)
end

local function free_sweep(repo)
  R('HDEL', key('sweep', repo), 'holder', 'host', 'token', 'deadline', 'train')
  issue_sweep_ticket(repo)
end

local function holds_sweep()
  return R('HGET', key('sweep', A.repo), 'token') == tostring(A.token)
end

function STEPS.wake(repo, id)
  if R('HEXISTS', key('red-waiters', repo), id) == 1 then requeue(load(id)) end
end

function STEPS.red_waiters(repo, tip, cursor)
  local page, ids = R('HSCAN', key('red-waiters', repo), cursor, 'COUNT', 200), {}
  if page[1] ~= '0' then defer('red_waiters', repo, tip, page[1]) end
  for i = 1, #page[2], 2 do
    if page[2][i + 1] ~= tip then ids[#ids + 1] = page[2][i] end
  end
  effort = effort + #page[2] / 4
  defer_each('wake', repo, ids)
end

-- Wake the tasks that wait for a red target, unless it is still at the commit that they saw.
local function wake_red_waiters(repo, tip)
  if R('EXISTS', key('red-waiters', repo)) == 1 then defer('red_waiters', repo, tip or false, '0') end
end

-- End the waits of tasks that stepped aside because a provider refused them. Few do before their agent is held.
local function wake_refused(codes)
  for _, id in ipairs(R('ZRANGE', key('delayed'), 0, 999)) do
    if codes[R('HGET', key('task', id), 'code')] then requeue(load(id)) end
  end
end

-- Give tasks that named no repo or agent the fleet's default. Returns whether more are left.
local function route_some()
  local names = { repo = names_of('repo'), agent = names_of('agent') }
  if #names.repo == 0 or #names.agent == 0 then return false end
  local defaults = { repo = default_of('repo'), agent = default_of('agent') }
  for _, id in bounded(R('ZRANGE', key('unrouted'), 0, 999)) do
    local t = load(id)
    unplace(t)
    tally(t, -1)
    for kind, name in pairs(defaults) do put(t, { [kind] = t[kind] or name }) end
    tally(t, 1)
    local missing = (not t.repo and 'repo') or (not t.agent and 'agent')
    if missing then
      local message = 'It names no ' .. missing .. ', and the fleet has: ' .. table.concat(names[missing], ', ') .. '.'
      give_up(t, 'failed', { code = 'ambiguous_' .. missing, message = message })
    else
      place(t)
    end
  end
  return R('EXISTS', key('unrouted')) == 1
end
