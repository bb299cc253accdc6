package probes

import (
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/internal/model"
)

// MaxAddrs is how many addresses of one member are probed.
const MaxAddrs = 8

// ParseAddr reads IP:PORT. The IP may be in brackets whatever its family, so that a pod's manifest need not know that.
func ParseAddr(text string) (netip.AddrPort, error) {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		return netip.AddrPort{}, err
	}
	addr, err := netip.ParseAddrPort(net.JoinHostPort(host, port))
	if err != nil || addr.Port() == 0 {
		return netip.AddrPort{}, fmt.Errorf("%s is not an IP address and a port", model.Quote(text))
	}
	if err := model.CheckAddr(addr.Addr()); err != nil && !addr.Addr().IsLoopback() {
		return netip.AddrPort{}, fmt.Errorf("%s is %w, which other clusters cannot reach", addr.Addr(), err)
	}
	return addr, nil
}

// usable returns the first of a member's addresses that this replica may connect to.
func usable(published []string, options Options) (addrs []netip.AddrPort) {
	for _, text := range published {
		addr, err := ParseAddr(text)
		if err == nil && options.MayConnectTo(addr.Addr()) && !slices.Contains(addrs, addr) {
			addrs = append(addrs, addr)
		}
		if len(addrs) == MaxAddrs {
			break
		}
	}
	return addrs
}
