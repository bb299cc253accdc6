package export

import (
	"context"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/model"
)

func TestAHostNameIsFollowedAndKeepsItsLastGoodAddresses(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		// served has the addresses that the DNS server gives, or "" if it fails.
		var served atomic.Value
		var changes atomic.Int32
		lookup := func(_ context.Context, network, host string) (addrs []netip.Addr, err error) {
			text, _ := served.Load().(string)
			if text == "" || host != "lb.test." {
				return nil, &net.DNSError{IsTimeout: true}
			}
			for field := range strings.FieldsSeq(text) {
				if strings.Contains(field, ":") == (network == "ip6") {
					addrs = append(addrs, netip.MustParseAddr(field))
				}
			}
			return addrs, nil
		}
		resolver := newHosts(lookup, func(model.Key) { changes.Add(1) }, logs.Logger{})
		go resolver.run(t.Context())
		get := func() string {
			return model.JoinAddrs(resolver.get("lb.test", model.Key{Name: "web"}, []netip.Addr{netip.MustParseAddr("192.0.2.9")}).addrs)
		}
		get()
		time.Sleep(time.Second)
		for _, step := range []struct {
			served, want string
			changes      int32
		}{
			{"", "192.0.2.9", 1},
			{"192.0.2.2 192.0.2.1 2001:db8::1", "192.0.2.1,192.0.2.2,2001:db8::1", 1},
			{"2001:db8::1 192.0.2.1 192.0.2.2 127.0.0.1", "192.0.2.1,192.0.2.2,2001:db8::1", 0},
			{"192.0.2.3", "192.0.2.3", 1},
			{"", "192.0.2.3", 1},
			{"", "192.0.2.3", 0},
			{"169.254.0.1", "192.0.2.3", 1},
		} {
			served.Store(step.served)
			time.Sleep(resolveEvery)
			if got, told := get(), changes.Swap(0); got != step.want || told != step.changes {
				t.Errorf("with %q: got %s after %d changes, want %s after %d", step.served, got, told, step.want, step.changes)
			}
		}
	})
}
