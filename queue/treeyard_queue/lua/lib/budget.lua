-- Counting what agents spend.

-- `usage` is all that one run has spent so far, so a report that is repeated or late adds nothing.
-- Returns the cost that was new.
local function charge(t, agent, run, usage)
  if next(usage) == nil then return 0 end
  local runs, counted = cjson.decode(t.counted or '[]'), nil
  for _, each in ipairs(runs) do
    if each.run == run then counted = each.usage end
  end
  if not counted then
    counted = {}
    runs[#runs + 1] = { run = run, usage = counted }
    -- Only the latest few can still be reported.
    if #runs > 8 then table.remove(runs, 1) end
  end
  local cost = 0
  for name, total in pairs(usage) do
    local more = tonumber(string.format('%.9f', total - number(counted[name])))
    if more > 0 then
      counted[name] = total
      add(t, 'usage:' .. name, more)
      count('agent_' .. name .. '|agent=' .. agent, more)
      if name == 'cost_usd' then cost = more end
    end
  end
  put(t, { counted = cjson.encode(runs) })
  if cost > 0 then
    R('HINCRBYFLOAT', key('spend', TODAY), agent, tostring(cost))
    R('EXPIRE', key('spend', TODAY), 2 * 86400)
  end
  return cost
end
