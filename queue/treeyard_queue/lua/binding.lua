-- Which repo a name stands for, and whether anything relies on that. With `binding`, set it if all is as the caller saw.
local stored, has_tasks, live_hosts = R('HGET', key('bindings'), A.repo) or '', false, {}
for _, state in ipairs({ 'queued', 'running', 'review', 'merging', 'proposed', 'done', 'failed', 'cancelled' }) do
  has_tasks = has_tasks or number(R('HGET', key('counts'), A.repo .. '|' .. state)) > 0
end
if A.binding and stored == A.expected and (A.had_tasks or not has_tasks) then
  stored = A.binding
  R('HSET', key('bindings'), A.repo, stored)
end
for host in pairs(hosts_alive()) do
  if standing(host, A.repo) and not refusal(host, 'tasks', A.repo) then live_hosts[#live_hosts + 1] = host end
end
return { stored = stored, has_tasks = has_tasks, live_hosts = live_hosts, tip = R('HGET', key('sweep', A.repo), 'tip') or nil }
