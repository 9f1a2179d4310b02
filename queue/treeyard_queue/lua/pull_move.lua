-- What a poller makes of a task's pull request. It decides from a look that takes seconds, so a move is dropped
-- if the task has changed state since.

if R('HGET', key('forge', A.repo), 'host') ~= A.host then return STALE end
local t = load(A.id)
if not t then return {} end
local unchanged = t.state == A.state and t.since == A.since and t.head == A.head
local MOVES = {}

local function joined(field, ids)
  put(t, { [field] = (t[field] and t[field] .. ' ' or '') .. table.concat(ids, ' ') })
end

function MOVES.opened()
  if t.pull_number == tostring(A.number) then return put(t, { pull_ending = false }) end
  put(t, {
    pull_number = A.number, pull_url = A.url, pull_ending = false, remarks = false, answering = false, reply = false,
  })
  count('pull_requests|repo=' .. t.repo)
end

-- The forge has all that was pushed, and each review has its reply. Or the checks that failed the task now pass.
function MOVES.propose()
  if not (t.presenting or t.code == 'checks_failed' and t.state == 'failed') then return false end
  local fallen = t.state == 'failed'
  move(t, 'proposed')
  put(t, { answering = false, reply = false, round_owed = false, feedback = false })
  time_bundle(t)
  if fallen then update_dependants(t.id) end
end

function MOVES.note()
  if t.state ~= 'proposed' and not t.presenting then return false end
  put(t, { code = A.reason.code, message = A.reason.message })
end

function MOVES.checks_failed()
  if t.state ~= 'proposed' then return false end
  put(t, { failed_checks = table.concat(A.checks, ' '), catch_up = 1 })
  if A.fatal then
    put(t, { feedback = A.feedback, round_owed = 1 })
    give_up(t, 'failed', A.reason)
  elseif grant_round(t, A.reason, A.feedback) then
    add(t, 'rebases')
    requeue(t, A.reason)
  end
end

-- As with `tell`, a person's words bring a fresh allowance of rounds. They bring no fresh money.
function MOVES.reviewed()
  if (t.state ~= 'proposed' and t.state ~= 'failed') or not t.agent then return false end
  if number(t.review_rounds) >= MAX_REVIEW_ROUNDS then
    if t.state == 'failed' then return false end
    local message = 'It has had ' .. MAX_REVIEW_ROUNDS .. ' rounds of review. See whether a bot keeps commenting.'
    return give_up(t, 'failed', { code = 'too_many_reviews', message = message })
  end
  local fallen = t.state == 'failed'
  joined('remarks', A.remarks)
  joined('answering', A.remarks)
  add(t, 'review_rounds')
  add(t, 'rebases')
  grant_told_round(t)
  put(t, {
    feedback = A.feedback, reply = false, no_agent = false, round_owed = false, races = false, deaths = false,
    empty_rounds = false, reviewed_head = t.head,
  })
  count('review_rounds|repo=' .. t.repo)
  requeue(t, A.reason)
  time_bundle(t)
  if fallen then update_dependants(t.id) end
end

function MOVES.sweep()
  if t.state ~= 'proposed' then return false end
  put(t, { catch_up = A.catch_up and 1 or false })
  to_sweep(t)
end

-- As with a push, fencing does not reach the forge. So the request is recorded before it is made.
function MOVES.asking_to_merge()
  if t.state ~= 'proposed' or control.sweep_paused or refusal(A.host, 'sweep', A.repo) then return false end
  put(t, { merge_asked_until = NOW + A.seconds })
end

function MOVES.not_merged()
  put(t, { merge_asked_until = false })
end

function MOVES.merged()
  R('SREM', key('pulls', t.repo), t.id)
  if t.state == 'landed' then return end
  arrive(t, A.commit, nil, nil, A.warning)
  put(t, { gated_commit = A.commit == t.head and A.commit, merge_asked_until = false })
  stir_sweep(t.repo)
end

function MOVES.closed()
  if t.state ~= 'cancelled' and t.state ~= 'done' and t.state ~= 'landed' then
    linger(t)
    give_up(t, 'cancelled', A.reason)
  end
  put(t, { pull_ending = 'closed', merge_asked_until = false })
  R('SREM', key('pulls', t.repo), t.id)
end

-- Recorded first, so that a task which is retried meanwhile is not cancelled by Treeyard's own closing.
function MOVES.ending()
  put(t, { pull_ending = A.how or false })
  if A.how == 'closed' and ENDED[t.state] then R('SREM', key('pulls', t.repo), t.id) end
end

function MOVES.failure_told()
  put(t, { failure_told = t.since })
end

-- These are facts of the forge, whatever has become of the task.
local always = set_of({ 'opened', 'not_merged', 'merged' })
if not (unchanged or always[A.move]) or MOVES[A.move]() == false then return {} end
issue_task_tickets()
return { made = true }
