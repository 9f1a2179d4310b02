-- Where notifications go. A destination's record holds only its place among the events, so none delays a task.

-- Start each new destination from now, and forget those that no host has any more.
local function register_destinations()
  local named = {}
  for _, entry in pairs(json_hash(key('catalog'))) do
    for _, name in ipairs(entry.notify or {}) do named[name] = true end
  end
  for _, name in ipairs(R('SMEMBERS', key('destinations'))) do
    if not named[name] then
      R('SREM', key('destinations'), name)
      R('UNLINK', key('notify', name))
    end
  end
  for name in pairs(named) do
    if R('SADD', key('destinations'), name) == 1 then
      local latest = R('XREVRANGE', key('events'), '+', '-', 'COUNT', 1)[1]
      R('HSET', key('notify', name), 'start', latest and latest[1] or '0', 'since', tostring(NOW))
    end
  end
end

-- Why a destination gets nothing, if that is so.
local function notify_failure(name)
  local record = hash(key('notify', name))
  local message = record.failure
  -- A fleet that has only just come up has had no time to start a sender.
  local last = math.max(number(record.deadline), number(record.since), number(control.steady_since))
  if not message and NOW - last > 60 and next(live_workers()) then
    message = 'No host sends them. It takes one that has this destination, its variables and a maintenance worker.'
  end
  return message and { code = 'notify_failing', message = 'Notifications are not being delivered. ' .. message }
end
