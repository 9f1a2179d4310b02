-- All that the sweeper decides from.

if not holds_sweep() then return STALE end
R('HDEL', key('sweep', A.repo), 'stirred')

local MOST_SEARCHED, MOST_SEARCHED_BYTES = 10000, 32 * 2 ^ 20

local function line()
  local ids = R('ZRANGE', key('merging', A.repo), 0, (A.menders_of and MOST_SEARCHED or A.most + #A.skip) - 1)
  if not A.menders_of then return ids end
  local groups, ordered = { {}, {}, {} }, {}
  local bytes = 0
  for _, id in ipairs(ids) do
    local t = R('HMGET', key('task', id), 'contract', 'base')
    bytes = bytes + #t[1]
    if bytes > MOST_SEARCHED_BYTES then break end
    table.insert(groups[cjson.decode(t[1]).fixes_target and 1 or t[2] == A.menders_of and 2 or 3], id)
  end
  for _, group in ipairs(groups) do
    for _, id in ipairs(group) do ordered[#ordered + 1] = id end
  end
  return ordered
end

local ready, awaited, pushes, resolving = {}, {}, {}, {}
if not control.sweep_paused and A.most > 0 then
  local skip = set_of(A.skip)
  for _, id in bounded(line()) do
    if #ready < A.most and not skip[id] then ready[#ready + 1] = view(load(id)) end
  end
end
for i, id in bounded(R('SRANDMEMBER', key('awaited', A.repo), 1000)) do
  awaited[i] = view(load(id) or tombstone(id))
end
for id, push in pairs(json_hash(key('pushes', A.repo))) do
  push.id, push.age, push.open = id, NOW - push.at, R('SISMEMBER', key('open-pushes', A.repo), id) == 1
  if not push.open and push.age > 86400 then R('HDEL', key('pushes', A.repo), id) end
  pushes[#pushes + 1] = push
end
for path, id in pairs(hash(key('resolving', A.repo))) do
  resolving[path] = { id = id, races = number(R('HGET', key('task', id), 'races')) }
end
return {
  ready = ready, awaited = awaited, pushes = pushes, resolving = resolving,
  spent_refs = R('SRANDMEMBER', key('spent-refs', A.repo), 1000),
  risk = number(R('HGET', key('sweep', A.repo), 'risk')),
  memory = A.most == 0 and R('HGET', key('sweep', A.repo), 'memory') or nil,
}
