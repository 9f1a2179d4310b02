-- A host leaves the fleet for good. Its rules and its retention no longer count.

for _, registry in ipairs({ 'hosts', 'catalog', 'retention' }) do R('HDEL', key(registry), A.host) end
register_destinations()
for name, worker in pairs(json_hash(key('workers'))) do
  if worker.host == A.host then R('HDEL', key('workers'), name) end
end
for _, queue in ipairs({ rq_queue('tasks', A.host), rq_queue('maintenance', A.host) }) do
  R('UNLINK', 'rq:queue:' .. queue)
  R('SREM', 'rq:queues', 'rq:queue:' .. queue)
end
return { repos = R('HKEYS', key('bindings')) }
