-- Accept a staged batch. From here on all its tasks will be made, whatever becomes of its client.

local batch = key('batch', A.batch)
local parts, tasks, bytes, conflict = unpack(R('HMGET', batch, '#parts', '#tasks', '#bytes', '#refusal'))
local refused = (number(parts) ~= A.parts and BATCH_LOST) or (conflict and cjson.decode(conflict))
  or lack_of_room(number(tasks), number(bytes))
if refused then
  if refused ~= LATER then discard_batch(A.batch) end
  return refused
end
R('PERSIST', batch)
R('SREM', key('batches'), A.batch)
defer('create', A.batch, 1, R('INCRBY', key('seq'), A.size) - A.size, WALL)
return {}
