-- A person's verdict on a task in review: approve it, send it back with feedback, or refuse it.

local t = load(A.id) or tombstone(A.id)
if not t then return unknown_task(A.id) end
if t.state ~= 'review' then
  local advice = t.state == 'proposed' and ' Review its pull request on the forge: ' .. t.pull_url or ''
  return refuse('wrong_state', t.id .. ' is ' .. t.state .. ', not in review.' .. advice)
end
if A.change and A.change ~= t.change then
  return refuse('change_moved', 'The change of ' .. t.id .. ' is no longer the one that was shown. Look at it again.')
end
if A.approve then
  put(t, { approved = t.change })
  to_sweep(t)
elseif A.feedback and not t.agent then
  put(t, { feedback = A.feedback, round_owed = 1 })
  give_up(t, 'failed', { code = 'rejected', message = 'A reviewer sent it back: ' .. A.feedback })
elseif A.feedback then
  put(t, { no_agent = false, feedback = A.feedback, free_rounds = t.round })
  add(t, 'round')
  add(t, 'rebases')
  requeue(t, { code = 'rejected', message = 'A reviewer sent it back with feedback.', said = { text = A.feedback } })
else
  put(t, { feedback = 'A reviewer rejected the change.', round_owed = 1 })
  give_up(t, 'failed', { code = 'rejected', message = 'A reviewer rejected it.' })
end
issue_task_tickets()
return view(t)
