"""The keeper: the small process, apart from the worker, under which one command runs.

It starts for every command, as the top-level package `keeper` of a bare interpreter. So it imports
nothing of Treeyard's, and none of the standard modules that are slow to load (`signal`, `socket`,
`typing`, `re`, `contextlib`).

The worker sends a plan over a socket, and later one byte to end the command. End of file there means
that the worker is dead. The keeper answers with lines: `group PID`, `suspended TIME`, `resumed TIME`,
`limit TEXT`, `status N`, and `gone` once nothing of the command is left. The filter adds `asking`,
`reached HOST PORT`, `refused HOST PORT WHY` and `unreachable HOST PORT TEXT`. If it dies, the keeper says `cut_off`.
"""
