-- What every script starts from. Arguments arrive as one JSON object, `A`; the reply leaves as JSON.
-- docs/architecture.md lists the keys.

local A = cjson.decode(ARGV[1])
local NONCE = ARGV[2]

-- Redis serves nobody while a script runs, so scripts count their work: one for each command, more for large values.
local effort = 0

local function R(...)
  effort = effort + 1
  return redis.call(...)
end

-- As `ipairs`, but it stops early once the loop has spent MAX_EFFORT.
local function bounded(list)
  local start, i = effort, 0
  return function()
    i = i + 1
    if list[i] and effort - start <= MAX_EFFORT then return i, list[i] end
  end
end

-- A fencing token or a push's id. It is the request's random nonce: a counter would go back with a restored Redis.
local function mint()
  assert(NONCE ~= '', 'a request that mints must be sent `once`')
  return NONCE
end

local function key(...)
  return PREFIX .. table.concat({ ... }, ':')
end

local function hash(name)
  local flat, fields = R('HGETALL', name), {}
  for i = 1, #flat, 2 do fields[flat[i]] = flat[i + 1] end
  return fields
end

local function json_hash(name)
  local fields = hash(name)
  for field, text in pairs(fields) do fields[field] = cjson.decode(text) end
  return fields
end

local function set_of(list)
  local members = {}
  for _, member in ipairs(list or {}) do members[member] = true end
  return members
end

local function number(text)
  return tonumber(text) or 0
end

local function refuse(code, message, details)
  return { error = { code = code, message = message, details = details } }
end

local control = hash(key('control'))

-- Called before storing what an earlier release would misread, so that it refuses this Redis instead.
local function require_format(version)
  if number(control.format) < version then R('HSET', key('control'), 'format', version) end
end

local function cap()
  return number(control.limit or control.seeded_limit)
end

-- Metrics. A series is named `metric|label=value|label=value`.
local function count(series, amount)
  R('HINCRBYFLOAT', key('counters'), series, tostring(amount or 1))
end

local function observe(series, value)
  local bucket = '+Inf'
  for _, bound in ipairs(BUCKETS) do
    if value <= bound then bucket = tostring(bound) break end
  end
  R('HINCRBY', key('histograms'), series .. '#' .. bucket, 1)
  R('HINCRBYFLOAT', key('histograms'), series .. '#sum', tostring(value))
end
