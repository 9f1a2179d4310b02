-- Check one part of a large batch, and put it aside. lib/intake.lua says how such a batch is accepted.

local batch = key('batch', A.batch)
local so_far = R('HMGET', batch, '#parts', '#tasks', '#bytes')
local refused, fresh, bytes = check_contracts(A.contracts, A.batch)
if number(so_far[1]) ~= A.part - 1 then refused = BATCH_LOST end
if not refused then
  bytes = bytes + number(so_far[3])
  refused = lack_of_room(number(so_far[2]) + #fresh, bytes)
end
if refused then
  if refused ~= LATER then discard_batch(A.batch) end
  return refused
end

local part = cjson.encode(fresh)
local fields = { '#parts', A.part, '#tasks', number(so_far[2]) + #fresh, '#' .. A.part, part }
-- What is staged counts as used already, and is freed as the tasks are made.
bytes = bytes - #part
for _, c in ipairs(fresh) do
  local terms = cjson.encode({ digest = c.digest, repo = c.repo, agent = c.agent, entry = c.entry })
  fields[#fields + 1], fields[#fields + 2] = c.id, terms
  bytes = bytes - #c.id - #terms - 64
end
R('HSET', batch, '#bytes', bytes, unpack(fields))
R('EXPIRE', batch, STAGING)
R('SADD', key('batches'), A.batch)
return {}
