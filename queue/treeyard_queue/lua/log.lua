-- Append to a task's log. Past its size limit the oldest part goes.

local record, stream = key('task', A.id), key(A.stream, A.id)
local now = R('HMGET', record, 'token', 'round')
if not now[2] or (A.token and now[1] ~= tostring(A.token)) then return {} end
if not make_room_for_logs() then
  mark_cut(A.id)
  return {}
end
R('HDEL', record, 'log_cut')
R('ZADD', key('logs'), NOW, A.id)
local size = 0
for _, chunk in ipairs(A.chunks) do
  R('XADD', stream, '*', 'round', now[2], 'source', chunk.source, 'text', chunk.text)
  size = R('HINCRBY', record, 'bytes:' .. A.stream, #chunk.text + 32)
end
while size > MAX_LOG_BYTES do
  local oldest = R('XRANGE', stream, '-', '+', 'COUNT', 1)[1]
  R('XDEL', stream, oldest[1])
  size = R('HINCRBY', record, 'bytes:' .. A.stream, -#oldest[2][6] - 32)
end
return {}
