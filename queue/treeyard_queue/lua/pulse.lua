-- A worker says that it lives, and how its host is; or, with no `worker`, that the named one has left.

if not A.worker then
  R('HDEL', key('workers'), A.name)
  return {}
end
A.worker.seen, A.disk.seen = NOW, NOW
R('HSET', key('workers'), A.name, cjson.encode(A.worker))
R('HSET', key('hosts'), A.worker.host, cjson.encode(A.disk))
for duty, every in pairs(A.duties) do
  local due = key('duty', A.worker.host, duty, every)
  if number(R('GET', due)) <= NOW then
    R('SET', due, tostring(NOW + every), 'EX', every)
    issue_duty_ticket(A.worker.host, duty)
  end
end
local promise = cjson.decode(R('HGET', key('retention'), A.worker.host) or '{}')
if promise.seen and NOW - promise.seen > 60 then
  promise.seen = NOW
  R('HSET', key('retention'), A.worker.host, cjson.encode(promise))
end
local entry, barred, current = announced()[A.worker.host], {}, true
for repo, own in pairs(entry and entry.standings or {}) do
  if refusal(A.worker.host, 'sweep', repo) then barred[#barred + 1] = repo end
  current = current and (own.mismatch ~= nil or means_bound_repo(own, repo))
end
return { announced = entry ~= nil and current, announced_at = entry and entry.at, barred = barred }
