-- A person's commits become a new task's work, or replace the work of one that has not landed.

local c, t = A.contract, load(A.contract.id) or tombstone(A.contract.id)

local function without_bundle(reply)
  R('UNLINK', key('bundle', A.bundle))
  return reply
end

local function refusal_to_replace()
  local late, anew = too_late(t), ' Submit under a new id.'
  if late then return refuse('too_late', late.error.message .. anew) end
  if t.state == 'done' then return refuse('too_late', t.id .. ' is done already.' .. anew) end
  if t.expired then return refuse('expired', t.id .. ' ended long ago; only its outcome is kept.' .. anew) end
  if cjson.decode(t.contract).ask then return refuse('wrong_state', t.id .. ' is a question, and lands nothing.' .. anew) end
  if c.repo and t.repo and c.repo ~= t.repo then return bad_entry(c, 'repo', 'id_conflict', t.id .. ' is a task of ' .. t.repo) end
  c.repo = t.repo or c.repo
  return ENDED[t.state] and after_a_fallen_task(t)
end

if R('HLEN', key('bundle', A.bundle)) ~= A.parts then
  return without_bundle(refuse('redis_unreachable', 'Redis lost a part of the commits. It is safe to submit them again.'))
end
if t and t.submitted == A.commit and too_late(t) then return without_bundle(view(t)) end

local refused
if t then
  refused = refusal_to_replace()
  if not (refused or A.routed) and (c.agent or not c.repo) then
    refused = route(c, { repo = t.repo and {} or names_of('repo'), agent = names_of('agent') }, { repo = default_of('repo') })
  end
else
  refused = check_contracts({ c })
end
refused = refused or (not c.repo and bad_entry(c, 'repo', 'ambiguous_repo', 'is required, as no worker has named one yet'))
if refused then return without_bundle(refused) end

require_format(2)
if t then
  linger(t)
  free_paths(t)
  if t.submission then R('UNLINK', key('bundle', t.submission)) end
  R('UNLINK', key('diff', t.id))
  tally(t, -1)
  put(t, {
    repo = c.repo, agent = c.agent or t.agent or false, no_agent = c.no_agent and 1 or false,
    replaced = t.attempt and 1 or false, round_owed = t.round and 1 or false, feedback = false, stays = false,
    candidate = false, candidate_round = false, base = false, change = false, gates = false, leaks = false,
    approved = false, author = false, commit_message = false, workspace = false, submitted_heard = t.told or false,
  })
  tally(t, 1)
  widen(t, A.allow)
  revive(t, { code = 'submitted', message = 'Its work was replaced by the commits up to ' .. A.commit:sub(1, 10) .. '.' })
else
  refused = lack_of_room(1, 0)
  if refused then return refused == LATER and LATER or without_bundle(refused) end
  t = create_tasks({ c }, R('INCR', key('seq')) - 1, WALL)[c.id]
end
-- The round in which the commits are gated is not one of the agent's.
local round = t.round or 1
put(t, { submitted = A.commit, submission = A.bundle, submitted_round = round, free_rounds = round })
time_bundle(t)
issue_task_tickets()
return view(t)
