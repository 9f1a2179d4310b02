-- Whether a task that is about to be gated would be the next to land, and its host may land for the repo.

local t = leased()
if not t then return STALE end
if R('EXISTS', key('merging', t.repo)) == 1 or not served('sweep', t.host, t.repo) then return { first = false } end
for _, id in ipairs(R('ZRANGE', key('leases'), 0, 999)) do
  local repo, stage, since = unpack(R('HMGET', key('task', id), 'repo', 'stage', 'since'))
  if id ~= t.id and repo == t.repo and stage == 'gates' and number(since) <= number(t.since) then return { first = false } end
end
return { first = true }
