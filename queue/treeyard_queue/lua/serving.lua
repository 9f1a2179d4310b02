-- The hosts, running or not, whose config has this repo.

local hosts = {}
for host in pairs(announced()) do
  local own = standing(host, A.repo)
  if own and means_bound_repo(own, A.repo) then hosts[#hosts + 1] = host end
end
return { hosts = hosts }
