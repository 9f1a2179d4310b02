-- Work on the backlog, unless someone else has since the caller last looked. However many clients wait,
-- only one works at a time, so workers are answered between any two turns.

local ours = backlog_turn() == A.turn
if ours then work_off() end
return { turn = backlog_turn(), ours = ours }
