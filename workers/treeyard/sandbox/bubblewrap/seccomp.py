"""A system call filter that refuses two ways to change a file's content and leave its ctime.

They are the ioctls with which `e4defrag` and `xfs_fsr` swap the blocks of two files. A checkout is reused on the
evidence of its ctimes, so they would let a command change a later task's files.
"""

import errno
import os
import struct

GUARDS_CTIMES = os.uname().machine in ("x86_64", "aarch64", "riscv64")
"""Whether the filter knows this machine's system calls."""

_IOCTL = (
    (0xC000003E, 16),  # x86-64
    (0xC000003E, 0x40000000 + 514),  # x32
    (0x40000003, 54),  # i386
    (0xC00000B7, 29),  # AArch64
    (0x40000028, 54),  # ARM
    (0xC00000F3, 29),  # RISC-V
    (0x400000F3, 29),  # RISC-V, 32 bits
)
"""Its number under each convention that a program on those machines can use."""
_EXT4_IOC_MOVE_EXT, _XFS_IOC_SWAPEXT = ord("f") << 8 | 15, ord("X") << 8 | 109
"""Less the size of the argument, which differs between conventions."""
_LOAD, _AND, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x54, 0x15, 0x06
_NUMBER, _CONVENTION, _SECOND_ARGUMENT = 0, 4, 24
_ALLOW, _REFUSE = 0x7FFF0000, 0x00050000 | errno.EPERM


def _program() -> bytes:
    """Classic BPF. A step is its code, how many steps to skip if true and if false, and its operand."""
    steps = []
    for done, (convention, number) in enumerate(_IOCTL, 1):
        steps += [
            (_LOAD, 0, 0, _CONVENTION),
            (_JUMP_IF_EQUAL, 0, 2, convention),
            (_LOAD, 0, 0, _NUMBER),
            (_JUMP_IF_EQUAL, 4 * (len(_IOCTL) - done) + 1, 0, number),
        ]
    steps += [
        (_RETURN, 0, 0, _ALLOW),
        (_LOAD, 0, 0, _SECOND_ARGUMENT),
        (_AND, 0, 0, 0xFFFF),
        (_JUMP_IF_EQUAL, 2, 0, _EXT4_IOC_MOVE_EXT),
        (_JUMP_IF_EQUAL, 1, 0, _XFS_IOC_SWAPEXT),
        (_RETURN, 0, 0, _ALLOW),
        (_RETURN, 0, 0, _REFUSE),
    ]
    return b"".join(struct.pack("HBBI", *step) for step in steps)


OPTIONS = ("--seccomp", _program()) if GUARDS_CTIMES else ()
