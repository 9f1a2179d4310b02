-- A page of tasks in enqueue order, or its reverse. It looks at a bounded number, so a rare match cannot stall Redis.

local index = A.state and key('state', A.state) or key('all')
local most = (A.repo or A.search or A.since or A.labels or A.ids) and 2000 or A.limit + 1

local function next_ids()
  local from = A.cursor and '(' .. A.cursor
  return A.newest_first and R('ZREVRANGEBYSCORE', index, from or '+inf', '-inf', 'LIMIT', 0, most)
    or R('ZRANGEBYSCORE', index, from or '-inf', '+inf', 'LIMIT', 0, most)
end

local function named_ids()
  local ids, places, direction = {}, {}, A.newest_first and -1 or 1
  for _, id in ipairs(A.ids) do
    local seq = R('ZSCORE', index, id)
    if seq and (not A.cursor or seq * direction > A.cursor * direction) then ids[#ids + 1], places[id] = id, seq * direction end
  end
  table.sort(ids, function(a, b) return places[a] < places[b] end)
  return ids
end

local function spelled(value)
  return type(value) == 'number' and string.format('%.16g', value) or tostring(value)
end

local function has_labels(t)
  local labels = cjson.decode(t.contract).labels or {}
  effort = effort + #t.contract / 256
  for _, wanted in ipairs(A.labels) do
    local value = labels[wanted[1]]
    if value == nil or (wanted[2] and spelled(value) ~= wanted[2]) then return false end
  end
  return true
end

-- Whether the text that people see of a task has what is searched for, in any letter case.
local function matches(t)
  local terms, reason = cjson.decode(t.contract), why(t) or {}
  local texts = { t.id, terms.prompt, terms.title or '', reason.code or '', reason.message or '', t.answer or '' }
  -- The dashboard shows a message's commands without their backticks.
  texts[#texts + 1] = (reason.message or ''):gsub('`', '')
  local function add_label(value)
    effort = effort + 0.5
    if type(value) == 'table' then
      for name, inner in pairs(value) do
        if type(name) == 'string' then add_label(name) end
        add_label(inner)
      end
    elseif value ~= cjson.null then
      texts[#texts + 1] = spelled(value)
    end
  end
  add_label(terms.labels or {})
  local text = table.concat(texts, '\n'):lower()
  if next(A.search.lower) then text = text:gsub('[\194-\244][\128-\191]+', A.search.lower) end
  effort = effort + #text / (next(A.search.lower) and 32 or 256)
  for _, spelling in ipairs(A.search.spellings) do
    if text:find(spelling, 1, true) then return true end
  end
end

local ids, tasks, seq = A.ids and named_ids() or next_ids(), {}, nil
for _, id in ipairs(ids) do
  if #tasks == A.limit or (seq and effort > MAX_EFFORT) then return { tasks = tasks, next = seq } end
  local t = load(id)
  seq = t.seq
  local recent = not A.since or t.state == 'running' or on_the_wall(number(t.since)) >= A.since
  if recent and (not A.repo or t.repo == A.repo) and (not A.labels or has_labels(t)) and (not A.search or matches(t)) then
    tasks[#tasks + 1] = view(t)
  end
end
return { tasks = tasks, next = #ids == most and seq or nil }
