-- What the sweeper has seen or done, other than landing.

if not holds_sweep() then return STALE end
local sweep = key('sweep', A.repo)

-- What blocked the last turn would otherwise be shown until the end of this one, which may take an hour.
local function lift(codes)
  if set_of(codes)[cjson.decode(R('HGET', sweep, 'block') or '{}').code] then R('HDEL', sweep, 'block') end
end

if A.lift then lift(A.lift) end
if A.train then R('HSET', sweep, 'train', cjson.encode(A.train)) end
for _, car in ipairs(A.train or {}) do
  if car.state == 'gating' then
    lift({ 'remote_unreachable', 'unknown_branch', 'history_unknown', 'config_mismatch', 'config_pending', 'signing_failed' })
    break
  end
end
if A.giving_way then R('HSET', sweep, 'giving_way', cjson.encode(A.giving_way)) end
if A.risk then R('HSET', sweep, 'risk', tostring(A.risk)) end
if A.memory then R('HSET', sweep, 'memory', A.memory) end
if A.tip then
  if R('HGET', sweep, 'tip') ~= A.tip then lift({ 'target_red', 'host_refused' }) end
  R('HSET', sweep, 'tip', A.tip, 'tip_at', tostring(WALL))
  wake_red_waiters(A.repo, A.tip)
end
for _, id in ipairs(A.deleted_refs or {}) do R('SREM', key('spent-refs', A.repo), id) end
for _, id in ipairs(A.reached or {}) do reach(load(id) or tombstone(id)) end
issue_task_tickets()
return {}
