package parallel

import "syscall"

// yieldCore lets another program's thread run here, if one is waiting.
func yieldCore() { _, _, _ = syscall.RawSyscall(syscall.SYS_SCHED_YIELD, 0, 0, 0) }
