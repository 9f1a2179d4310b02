-- Append to a task's log. Past its size limit the oldest lines go.
-- Each entry names the one before it, so that any reader can tell when it has missed some.

local record, stream = key('task', A.id), key(A.stream, A.id)
local now = R('HMGET', record, 'token', 'round')
if not now[2] or (A.token and now[1] ~= tostring(A.token)) then return {} end
if not make_room_for_logs() then
  mark_cut(A.id)
  return {}
end
R('HDEL', record, 'log_cut')
R('ZADD', key('logs'), NOW, A.id)
local size, last = 0, (R('XREVRANGE', stream, '+', '-', 'COUNT', 1)[1] or { '' })[1]
for _, chunk in ipairs(A.chunks) do
  last = R('XADD', stream, '*', 'round', now[2], 'source', chunk.source, 'text', chunk.text, 'run', chunk.run or '',
    'follows', last)
  size = R('HINCRBY', record, 'bytes:' .. A.stream, #chunk.text + 32)
end

-- It looks this much further for the end of a line.
local SLACK = 32 * 1024
local at_line_end = true
local function too_long()
  return size > MAX_LOG_BYTES or (not at_line_end and size > MAX_LOG_BYTES - SLACK)
end
while too_long() do
  local before, ids = size, {}
  for _, entry in ipairs(R('XRANGE', stream, '-', '+', 'COUNT', 16)) do
    if not too_long() then break end
    local text = entry[2][6]
    ids[#ids + 1], size, at_line_end = entry[1], size - #text - 32, text:sub(-1) == '\n'
  end
  if #ids == 0 then break end
  R('XDEL', stream, unpack(ids))
  R('HINCRBY', record, 'bytes:' .. A.stream, size - before)
end
return {}
