package probes

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"
)

// HostAnswers reports whether a host accepts a TCP connection, or refuses it with a reset.
//
// A firewall's ICMP "port unreachable" gives the same error as a reset, and says nothing of the host. Only the socket's error queue tells
// them apart. Go closes a socket that fails to connect, so this keeps a duplicate of it.
func HostAnswers(ctx context.Context, addr netip.AddrPort) bool {
	level, option := unix.SOL_IP, unix.IP_RECVERR
	if addr.Addr().Is6() {
		level, option = unix.SOL_IPV6, unix.IPV6_RECVERR
	}
	duplicate := -1
	dialer := net.Dialer{KeepAlive: -1, Control: func(_, _ string, socket syscall.RawConn) error {
		// If either call fails, every refusal counts as a reset.
		return socket.Control(func(fd uintptr) {
			duplicate, _ = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0)
			_ = unix.SetsockoptInt(duplicate, level, option, 1)
		})
	}}
	conn, err := dialer.DialContext(ctx, "tcp", addr.String())
	defer unix.Close(duplicate)
	if err == nil {
		_ = conn.Close()
		return true
	}
	_, _, _, _, queueErr := unix.Recvmsg(duplicate, nil, nil, unix.MSG_ERRQUEUE|unix.MSG_DONTWAIT)
	return errors.Is(err, unix.ECONNREFUSED) && queueErr != nil
}
