-- What became of a recorded push.
--   landed:  the ref has its tip.
--   refused: the sweeper that made it heard the remote say no, so it can never succeed.
--   void:    the ref has moved on without it, or it is given up on. The record stays for a day, in case
--            it succeeds after all.

if not holds_sweep() then return STALE end
local push = R('HGET', key('pushes', A.repo), A.push)
if not push then return {} end
push = cjson.decode(push)
R('SREM', key('open-pushes', A.repo), A.push)
if A.outcome ~= 'void' then R('HDEL', key('pushes', A.repo), A.push) end
if A.outcome == 'void' then
  -- A blocked sweep gives up on the same push again and again. One record of it is enough.
  for id, other in pairs(json_hash(key('pushes', A.repo))) do
    local same = id ~= A.push and other.ref == push.ref and other.expected == push.expected and other.tip == push.tip
    if same and R('SISMEMBER', key('open-pushes', A.repo), id) == 0 then R('HDEL', key('pushes', A.repo), id) end
  end
end
if A.outcome ~= 'landed' then return {} end

-- The task's branch has the push. The poller takes it from here, and the task is `merging` until it has.
local function hand_to_poller(t, entry)
  local same_work = t.candidate == entry.candidate
  put(t, {
    head = push.tip, pushed_candidate = entry.candidate, pushed_rules = push.rules, pushed_heard = entry.heard or false,
    pushed_round = same_work and t.candidate_round, catch_up = false,
  })
  if (t.built_on or '') == push.expected then put(t, { built_on = push.tip }) end
  R('SADD', key('pulls', t.repo), t.id)
  R('HSET', key('forge', t.repo), 'stirred', 1)
  if t.state ~= 'merging' or not same_work then return end
  R('ZREM', key('merging', t.repo), t.id)
  put(t, { presenting = 1, feedback = false })
  free_paths(t)
end

for i = 1, A.entries do
  local entry = push.entries[i]
  local t = load(entry.id)
  -- Git is the truth here: a late push lands a task whatever has happened to its record since.
  if t and t.state ~= 'landed' and t.state ~= 'published' then
    if push.proposes then
      hand_to_poller(t, entry)
    else
      arrive(t, entry.commit, push.tip, push.publishes and push.base, superseded(t, entry.candidate) or A.warning, entry.heard)
    end
  end
end
R('HDEL', key('sweep', A.repo), 'block')
if not (push.publishes or push.proposes) then wake_red_waiters(A.repo, push.tip) end
issue_task_tickets()
return {}
