-- More instructions for a task's agent. The field `told` names the latest message, and neither `hand_over` nor
-- `answer` accepts work that was done without it. So a task that is past its agent has heard everything.

local t = load(A.id) or tombstone(A.id)
if not t then return unknown_task(A.id) end
local late = too_late(t)
if late then return refuse('too_late', late.error.message .. ' Enqueue the instructions as a new task.') end
if t.expired then
  return refuse('expired', t.id .. ' ended long ago; only its outcome is kept. Enqueue it under a new id.')
end
if t.no_agent and not t.agent then
  return refuse('no_agent', t.id .. ' has no agent. To give it one: `treeyard submit --id ' .. t.id .. ' --agent NAME`.')
end

local reason = { code = TOLD.code, message = TOLD.message }
-- The same words again, before an agent has been given them, are a caller who did not hear the first reply.
-- But once submitted commits have taken their place, they are new.
if t.waiting_words ~= A.digest or t.told == t.submitted_heard then
  if number(t.tells) >= MAX_TELLS or number(t.told_bytes) + A.bytes > MAX_TOLD_BYTES then
    return refuse('too_large', 'A task can be told at most ' .. MAX_TELLS .. ' things, of ' .. MAX_TOLD_BYTES / 1024 ..
      ' KiB in all, and this would take ' .. t.id .. ' past that. Enqueue the rest as a new task.')
  end
  require_format(2)
  add(t, 'tells')
  add(t, 'told_bytes', A.bytes)
  -- A nonce that comes from a caller's own key can be used again, long after.
  put(t, { told = t.tells .. '-' .. mint(), waiting_words = A.digest })
  reason.said = { id = t.told, text = A.text, allow = A.allow }
  widen(t, A.allow)
end
put(t, { approved = false, races = false, empty_rounds = false })
if t.no_agent then
  put(t, { no_agent = false })
  place_again(t)
end

local fallen = ENDED[t.state] and fallen_dependencies(t.id)[1]
if t.state == 'review' or t.state == 'merging' or t.state == 'proposed' then
  requeue_told(t, reason)
elseif ENDED[t.state] and not fallen then
  revive(t, reason)
else
  -- The round that is under way may fail before its worker hears of this, and must not be the last.
  put(t, { free_rounds = t.round })
  if reason.said then add_step(t, reason) end
  if fallen and t.code ~= 'dependency_failed' then
    R('UNLINK', key('fallen', t.id))
    give_up(t, 'failed', dependency_failed(outcome_of(fallen)))
  end
end
issue_task_tickets()
return view(t)
