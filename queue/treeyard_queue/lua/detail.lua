-- A task's history, its diff, or the runs of the gates that had its change.

local t = load(A.id) or tombstone(A.id)
if not t then return unknown_task(A.id) end
if A.part == 'history' then
  local steps, said = R('LRANGE', key('history', A.id), 0, -1), R('LRANGE', key('said', A.id), 0, -1)
  local trimmed = #said
  for i, step in ipairs(steps) do
    if tonumber(step) then steps[i], trimmed = said[tonumber(step)], trimmed - 1 end
  end
  -- What people said outlasts the steps around it.
  for i = trimmed, 1, -1 do table.insert(steps, 1, said[i]) end
  return steps
end
if A.part == 'gates' then
  local reports, sweep_token = {}, R('HGET', key('sweep', t.repo or ''), 'token')
  for _, report in pairs(json_hash(key('gates', A.id))) do
    local live = report.lease and (report.lease == t.token or report.lease == sweep_token)
    if report.verdict == 'running' and not live then report.verdict = 'interrupted' end
    report.lease = nil
    reports[#reports + 1] = report
  end
  return reports
end
return {
  diff = R('GET', key('diff', A.id)) or '', change = t.state == 'review' and t.change or nil, round = number(t.round),
  -- The first release did not record the diff's round. A candidate's is the same.
  collected = number(t.diff_round or (t.candidate_round == t.round and t.round)),
}
