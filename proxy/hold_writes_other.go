//go:build !linux

package proxy

import "net"

// holdWrites does nothing here, so a close follows its reply by a moment.
func holdWrites(net.Conn, bool) {}
