-- What the fleet can take on: its workers, its catalog of repos and agents, and what holds an agent back.

local workers_seen

local function live_workers()
  if not workers_seen then
    workers_seen = {}
    for name, worker in pairs(json_hash(key('workers'))) do
      if NOW - worker.seen < WORKER_SILENCE then workers_seen[name] = worker end
    end
  end
  return workers_seen
end

local function hosts_alive()
  local hosts = {}
  for _, worker in pairs(live_workers()) do hosts[worker.host] = true end
  return hosts
end

local announced_seen
local function announced()
  announced_seen = announced_seen or json_hash(key('catalog'))
  return announced_seen
end

-- What a host has said of a repo: which repo it means, its rules, and what keeps it from the repo.
local function standing(host, repo)
  local entry = announced()[host]
  if entry and entry.standings then return entry.standings[repo] end
  return entry and set_of(entry.repos)[repo] and {} or nil
end

local function means_bound_repo(own, repo)
  local binding = own.binding and R('HGET', key('bindings'), repo)
  return not own.mismatch and (not binding or cjson.decode(binding).id == own.binding)
end

-- The first thing that `theirs` asks for and `own` does not.
local function looser(own, theirs)
  local demands, exceptions = set_of(own.demands), set_of(theirs.exceptions)
  for _, demand in ipairs(theirs.demands or {}) do
    if not demands[demand] then return 'lacks ' .. demand end
  end
  for _, exception in ipairs(own.exceptions or {}) do
    if not exceptions[exception] then return 'has the exception ' .. exception end
  end
end

-- Why a host that has this repo in its config may not run its tasks, or its sweep.
-- Only a host whose rules cover those of every live host may land. One that has stopped still has a say
-- if it holds a later edit, so that its restart opens no gap.
local function refusal(host, queue, repo)
  local own = standing(host, repo) or {}
  if not means_bound_repo(own, repo) then
    return own.mismatch or { code = 'config_mismatch', message = 'On host ' .. host .. ', "' .. repo .. '" is another repo.' }
  end
  if queue ~= 'sweep' or own.held then return queue == 'sweep' and own.held or nil end
  local alive = hosts_alive()
  for other in pairs(announced()) do
    local theirs = other ~= host and standing(other, repo)
    local heard = theirs and (alive[other] or (theirs.edited and theirs.since > number(own.since)))
    local gap = heard and means_bound_repo(theirs, repo) and looser(own, theirs)
    if gap then
      return { code = 'config_mismatch', message = 'Host ' .. host .. ' may not land by looser rules than host ' .. other ..
        ': its config ' .. gap .. '. Give both the same rules, and run `treeyard up --detach` on each.' }
    end
  end
end

-- The agent that a host must have to run this task, and whose limits hold it back.
local function lane_agent(t)
  return t.no_agent and NO_AGENT or t.agent
end

local function offers(host, repo, agent)
  local entry = announced()[host]
  return standing(host, repo) and (not agent or agent == NO_AGENT or entry.agents[agent])
end

-- Whether some live worker serves this queue; if not, what blocks one. The other arguments narrow the question.
local function served(queue, host, repo, agent)
  local blocked
  for _, worker in pairs(live_workers()) do
    if set_of(worker.queues)[queue] and (not host or worker.host == host) and (not repo or offers(worker.host, repo, agent)) then
      local block = worker.blocked[queue] or (repo and refusal(worker.host, queue, repo))
      if not block then return true end
      blocked = block
    end
  end
  return false, blocked
end

local catalog_seen

-- The repos and agents that hosts have announced. `former` also has the old names of renamed repos.
-- Where hosts differ, the latest word on an agent holds.
local function catalog()
  if not catalog_seen then
    catalog_seen = { repo = {}, agent = {}, former = {} }
    for _, entry in pairs(announced()) do
      for repo in pairs(entry.standings or {}) do catalog_seen.former[repo] = true end
      for _, repo in ipairs(entry.repos) do catalog_seen.repo[repo] = true end
      for name, agent in pairs(entry.agents) do
        local known = catalog_seen.agent[name]
        agent.at = entry.at
        if not known or known.at < agent.at then catalog_seen.agent[name] = agent end
      end
    end
  end
  return catalog_seen
end

local function names_of(kind)
  local names = {}
  for name in pairs(catalog()[kind]) do names[#names + 1] = name end
  table.sort(names)
  return names
end

-- The repo or agent of a contract that names none: the only one, or the default, if the hosts that name one agree.
local function default_of(kind)
  local names, named = names_of(kind), nil
  if #names == 1 then return names[1] end
  for _, entry in pairs(announced()) do
    local own = entry['default_' .. kind]
    if own and named and own ~= named then return nil end
    named = own or named
  end
  return named
end

local TODAY = math.floor(WALL / 86400)

local function daily_budget_left(agent)
  local budget = (catalog().agent[agent] or {}).daily_budget_usd
  return budget and budget - number(R('HGET', key('spend', TODAY), agent))
end

local function hold_on(agent)
  local hold = R('HGET', key('holds'), agent)
  hold = hold and cjson.decode(hold)
  if hold and hold.resumes_at > NOW then return hold end
  local left = daily_budget_left(agent)
  if left and left <= 0 then
    local message = 'Agent ' .. agent .. ' has spent its daily budget. It goes on at 00:00 UTC.'
    return { code = 'budget', message = message, resumes_at = NOW + (TODAY + 1) * 86400 - WALL }
  end
end

local function free_seats(agent)
  local most = (catalog().agent[agent] or {}).max_concurrent or math.huge
  return math.max(0, most - number(R('HGET', key('running'), agent)))
end

-- How many more tasks of this agent may start.
local function room_for(agent)
  return hold_on(agent) and 0 or free_seats(agent)
end

local function free_slots()
  return cap() - R('ZCARD', key('leases'))
end

-- How long ended tasks, or their logs, are kept: as long as any host has promised.
local function retention(what)
  local longest
  for _, promise in pairs(json_hash(key('retention'))) do
    if NOW - promise.seen <= math.max(promise[what], FORGET_HOST) then longest = math.max(longest or 0, promise[what]) end
  end
  return longest or tonumber(control[what]) or math.huge
end
