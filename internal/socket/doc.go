// Package socket makes the small reads and writes of a proxy cheaper.
//
// Package net tells the scheduler of each system call, in case it blocks. That wakes the runtime's monitor
// thread and hands processors from thread to thread, which costs more than the call. A socket of
// package net never blocks, so this package calls the kernel directly. Waiting, deadlines and Close stay with net.
package socket
