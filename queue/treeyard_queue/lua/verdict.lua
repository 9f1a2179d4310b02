-- What gates said of the target's own commits. Red is forgotten soon, since its cause may lie outside the repo.

local green, red = key('green', A.repo, A.commit), key('red', A.repo)
for _, gate in ipairs(A.passed or {}) do
  R('SADD', green, gate)
  R('EXPIRE', green, 86400)
end
if not A.gate then return {} end
if A.failure then
  R('HSET', red, A.commit .. A.gate, A.failure)
  if R('TTL', red) < 0 then R('EXPIRE', red, RED_MEMORY) end
end
if A.of_target then
  -- The failures of changes on top of it prove nothing either, so they are forgotten with its own.
  local failures = key('red-count', A.repo, A.commit)
  local seconds = RED_RECHECK * 3 ^ math.min(R('INCR', failures) - 1, 10)
  R('EXPIRE', failures, 86400)
  if seconds < R('TTL', red) then R('EXPIRE', red, seconds) end
  -- Or a task that fails once this is forgotten would be blamed on the strength of an older pass.
  R('DEL', green)
end
local failure = R('HGET', red, A.commit .. A.gate)
return { failure = failure or nil, green = not failure and R('SISMEMBER', green, A.gate) == 1 }
