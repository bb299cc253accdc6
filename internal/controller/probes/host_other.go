//go:build !linux

package probes

import (
	"context"
	"net/netip"
)

// HostAnswers is always false, since only Linux can tell a host's refusal from a firewall's. Nothing is then known of any member's pods.
func HostAnswers(context.Context, netip.AddrPort) bool { return false }
