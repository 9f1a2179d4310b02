-- Record what a running task has done: a new stage, facts for `show`, its diff, what an agent run spent.

local t = leased()
if not t then return STALE end
put(t, A.facts or {})
if A.diff then
  R('SET', key('diff', t.id), A.diff)
  put(t, { diff_round = t.round, diff_at = WALL })
end
-- A successor reports the last run again, as it cannot know whether that was heard.
if A.run and A.run ~= t.last_run then
  put(t, { last_run = A.run })
  -- A later round is about something else, such as a gate.
  if t.answering and not t.reply then put(t, { reply = A.facts.last_message }) end
  count('rounds|repo=' .. t.repo .. '|agent=' .. t.agent)
  charge(t, t.agent, A.run, A.usage)
end
-- A task in its gates does not count toward its agent's max_concurrent.
if A.stage == 'gates' and seat_of(t) ~= NO_AGENT then
  take_seat(t, NO_AGENT)
  issue_task_tickets()
end
if A.stage == 'agent' and not take_seat(t, lane_agent(t)) then return worker_view(t) end
-- The reply to this is what the agent's round is made from.
if A.stage == 'agent' then put(t, { waiting_words = false }) end
if A.stage and A.stage ~= t.stage then move(t, 'running', A.stage) end
return worker_view(t)
