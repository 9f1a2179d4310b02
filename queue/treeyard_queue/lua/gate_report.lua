-- Record that a run of the gates has begun, or how it ended, with each task that it concerns.

local report = A.report
for _, id in bounded(A.ids) do
  local round, repo = unpack(R('HMGET', key('task', id), 'round', 'repo'))
  if round then
    local reports = key('gates', id)
    local begun = cjson.decode(R('HGET', reports, report.id) or '{}')
    report.round, report.started_at = begun.round or number(round), begun.started_at or WALL
    report.ended_at = report.verdict ~= 'running' and WALL or nil
    -- A run whose worker dies never reports its end. The lease that it ran under tells that it is over.
    report.lease = report.verdict == 'running' and (A.token or R('HGET', key('sweep', repo), 'token')) or nil
    R('HSET', reports, report.id, cjson.encode(report))
    if R('HLEN', reports) > MAX_GATE_REPORTS then
      local by_age = R('HKEYS', reports)
      table.sort(by_age)
      R('HDEL', reports, by_age[1])
    end
  end
end
return {}
