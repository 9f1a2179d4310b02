-- Redis's clock may be set back, and the replica that takes over has another. WALL is what it says now.
-- NOW never goes back: it is ahead of WALL by the sum of all steps back. Every deadline is in terms of NOW.

local clock = R('TIME')
local WALL = clock[1] + math.floor(clock[2] / 1000) / 1000
local NOW = WALL + number(control.clock_ahead)
local STEPPED_BACK = NOW < number(control.clock) - 0.01
if STEPPED_BACK then NOW = number(control.clock) end

-- The reconciler does this on every run, so a step back costs no more than the time since its last.
local function keep_time()
  R('HSET', key('control'), 'clock', tostring(NOW))
  if not STEPPED_BACK then return end
  R('HSET', key('control'), 'clock_ahead', tostring(NOW - WALL))
  -- Redis expires red verdicts by its own clock.
  for _, host in pairs(json_hash(key('catalog'))) do
    for _, repo in ipairs(host.repos) do R('DEL', key('red', repo)) end
  end
end

-- A time in terms of NOW, as people's clocks have it.
local function on_the_wall(time)
  return time and time - (NOW - WALL)
end
