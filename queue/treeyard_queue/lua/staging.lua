-- The mark in the names of a repo's staging branches. While some may be left, a sweep is wanted.

local sweep = key('sweep', A.repo)
if A.token then
  if not holds_sweep() then return STALE end
  R('HSETNX', sweep, 'staging_mark', A.mark)
  if A.in_use then R('HSET', sweep, 'staging', 1) else R('HDEL', sweep, 'staging') end
end
return { mark = R('HGET', sweep, 'staging_mark') or nil, in_use = R('HEXISTS', sweep, 'staging') == 1 }
