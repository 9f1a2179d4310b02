-- Become a repo's one sweeper.

if not sweep_is_wanted(A.repo) or refusal(A.host, 'sweep', A.repo) then return {} end
local token = mint()
R('HSET', key('sweep', A.repo), 'holder', A.holder, 'host', A.host, 'token', token, 'deadline', tostring(NOW + LEASE))
R('HDEL', key('sweep', A.repo), 'look')
return { token = token }
