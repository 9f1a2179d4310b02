-- Count a host that the sandbox refused, and name it on the task whose command asked for it.

-- A task can make up names without end, so only so many get a series of their own.
local named = key('refused-hosts')
if R('SCARD', named) < MAX_REFUSED_SERIES then R('SADD', named, A.host) end
count('hosts_refused|host=' .. (R('SISMEMBER', named, A.host) == 1 and A.host or 'other') .. '|repo=' .. A.repo)

local t = A.id and load(A.id)
if t then
  local hosts = {}
  for host in (t.refused_hosts or ''):gmatch('%S+') do
    if host ~= A.host then hosts[#hosts + 1] = host end
  end
  hosts[#hosts + 1] = A.host
  put(t, { refused_hosts = table.concat(hosts, ' ', math.max(1, #hosts - MAX_REFUSED_HOSTS + 1)) })
end
return {}
