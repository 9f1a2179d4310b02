-- What runs around every script's own code, `main`.

-- A replica may be behind, so not even a read is answered. The client looks for the primary.
if write_refusal:find('READONLY') then return redis.error_reply('READONLY It is a replica.') end
if not control.format and write_refusal == '' then R('HSET', key('control'), 'format', 1) end
if number(control.format) > FORMAT then
  return cjson.encode(refuse('newer_format', 'Redis holds records of format ' .. control.format ..
    '; this release reads ' .. FORMAT .. '. Upgrade Treeyard.'))
end
if STEPPED_BACK then keep_time() end

-- A request sent again, because its reply was lost, gets that reply and changes nothing.
local sent = NONCE ~= '' and key('reply', NONCE)
local reply = sent and R('GET', sent)
if not reply and not (A.settled and backlog_turn()) then
  local result = main()
  if deferred then work_off() end
  reply = result ~= LATER and cjson.encode(result)
  if sent and reply then R('SET', sent, reply, 'EX', NONCE:find('^key:') and KEEP_KEYS or 300) end
end
if not A.settled then return reply end
-- A `settled` request runs only when there is no backlog, and is told of any that it leaves.
return '{"turn":' .. (backlog_turn() or 'null') .. ',"reply":' .. (reply or 'null') .. '}'
