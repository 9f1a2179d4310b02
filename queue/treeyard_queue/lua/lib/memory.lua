-- Staying under Redis's `maxmemory`. Logs give way first, since each host has its tasks' full logs.

-- Past `maxmemory`, Redis refuses a script's first write if that could take memory, and none that follow it.
-- Neither of these two writes changes anything. The first asks, and the second lets the script go on.
local probe = redis.pcall('SET', key('nothing'), '', 'XX')
local write_refusal = type(probe) == 'table' and probe.err or ''
local PAST_MAXMEMORY = write_refusal:find('OOM') ~= nil
if PAST_MAXMEMORY then R('DEL', key('nothing')) end

-- Bytes that can be added before this share of `maxmemory` is in use. Negative if it already is.
local function room_under(share)
  effort = effort + 50
  local info = redis.pcall('INFO', 'memory')
  local function fact(name)
    return type(info) == 'string' and number(info:match('\n' .. name .. ':(%d+)')) or 0
  end
  if fact('maxmemory') == 0 then return PAST_MAXMEMORY and -1 or math.huge end
  return share * fact('maxmemory') - fact('used_memory') + fact('mem_not_counted_for_evict')
end

-- DEL, not UNLINK, so that the memory counts as free at once. Returns whether there was anything.
local function drop_logs(id)
  R('HDEL', key('task', id), 'bytes:log', 'bytes:raw', 'log_cut')
  R('ZREM', key('logs'), id)
  local dropped = R('DEL', key('log', id), key('raw', id))
  if R('ZREM', key('logged'), id) == 1 then dropped = dropped + R('DEL', key('diff', id)) end
  effort = effort + 100 * dropped
  return dropped > 0
end

local function mark_cut(id)
  local round = R('HGET', key('task', id), 'round')
  if not round or R('HSETNX', key('task', id), 'log_cut', 1) == 0 then return end
  R('XADD', key('log', id), '*', 'round', round, 'source', 'treeyard', 'text',
    '\nRedis is short of memory, so part of this log is left out. All of it is in logs/' .. id ..
    '/ in the home folder of the host that ran the task.\n')
end

local function holds_logs()
  return R('EXISTS', key('logged'), key('logs')) > 0
end

-- Drop logs until `bytes` fit under a share of `maxmemory`: ended tasks' first, and the oldest first.
function STEPS.shed(share, bytes)
  if not holds_logs() or room_under(share) >= bytes then return end
  defer('shed', share, bytes)
  local ended = R('ZRANGE', key('logged'), 0, 99)
  for _, id in ipairs(ended) do
    if drop_logs(id) then return end
  end
  if #ended > 0 then return end
  local id = R('ZRANGE', key('logs'), 0, 0)[1]
  drop_logs(id)
  mark_cut(id)
end

-- Returns whether there is room for more logs.
local function make_room_for_logs()
  if room_under(LOG_SHARE) >= 0 then return true end
  if not holds_logs() or backlog_turn() then return false end
  defer('shed', LOG_SHARE, 0)
  work_off()
  return room_under(LOG_SHARE) >= 0
end

local REDIS_FULL = {
  code = 'redis_full',
  message = 'Redis is too near its maxmemory to take new tasks. Those that it has go on. ' ..
    'Raise maxmemory, or shorten keep_tasks.',
}
