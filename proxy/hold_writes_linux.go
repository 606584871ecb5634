package proxy

import (
	"net"
	"syscall"
)

// holdWrites has the kernel keep back the last segment of what is written, so that a close can join it.
// A Unix socket has no such option.
func holdWrites(socket net.Conn, hold bool) {
	conn, ok := socket.(syscall.Conn)
	if !ok {
		return
	}
	value := 0
	if hold {
		value = 1
	}
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_CORK, value) })
	}
}
