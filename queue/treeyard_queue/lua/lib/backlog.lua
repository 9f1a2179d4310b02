-- Work of any size, such as failing a long chain, is cut into small steps on a stack in Redis: the backlog.
-- A script takes steps until it has spent MAX_EFFORT. Clients and the reconciler take the rest. Workers' scripts
-- run in between, so a step goes by the records as they are when it is taken.

local STEPS = {}
local deferred = false

local function defer(step, ...)
  R('LPUSH', key('backlog'), cjson.encode({ step, ... }))
  deferred = true
end

-- One step for each member, to be taken in the list's order.
local function defer_each(step, subject, members)
  for i = #members, 1, -1 do defer(step, subject, members[i]) end
end

-- Nil if there is no backlog. It changes whenever someone has worked on one and left some.
local function backlog_turn()
  return R('EXISTS', key('backlog')) == 1 and number(control.backlog_turn) or nil
end

local function work_off()
  local start = effort
  repeat
    local step = R('LPOP', key('backlog'))
    if not step then break end
    step = cjson.decode(step)
    STEPS[step[1]](unpack(step, 2))
  until effort - start > MAX_EFFORT
  deferred = false
  if backlog_turn() then control.backlog_turn = R('HINCRBY', key('control'), 'backlog_turn', 1) end
  issue_task_tickets()
end

-- What a script returns to be run again once the backlog is gone.
local LATER = {}
