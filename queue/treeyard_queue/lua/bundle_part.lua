-- One piece of a git bundle. It expires unless a task takes it up.

local refused = lack_of_room(1, 2 * #A.text)
if refused then
  if refused ~= LATER then R('UNLINK', key('bundle', A.bundle)) end
  return refused
end
R('HSET', key('bundle', A.bundle), A.part, A.text)
R('EXPIRE', key('bundle', A.bundle), STAGING)
return {}
