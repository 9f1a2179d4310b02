-- The issues of one repo whose comment may still have to change. With `A.number`, set or drop one; else read them.

local name = key('issues', A.repo)
if not A.number then return hash(name) end
if A.record then R('HSET', name, A.number, A.record) else R('HDEL', name, A.number) end
return {}
