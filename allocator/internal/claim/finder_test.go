package claim

import (
	"fmt"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/clusterset/clusterset/allocator/internal/outcome"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/pool"
)

func TestTheFinderSkipsServiceRangesAndSaysWhyItFindsNothing(t *testing.T) {
	t.Parallel()
	overlapping, clean := netip.MustParsePrefix("10.96.0.0/30"), netip.MustParsePrefix("243.0.0.0/30")
	for _, test := range []struct {
		pool   pool.Pool
		family model.Family
		full   bool
		reason string
	}{
		{pool: pool.Pool{overlapping, clean}},
		{pool: pool.Pool{overlapping}, reason: outcome.ReasonOverlap},
		{pool: pool.Pool{clean}, family: model.IPv6, reason: outcome.ReasonNoFamily},
		{pool: pool.Pool{clean}, full: true, reason: outcome.ReasonPoolFull},
	} {
		finder := NewFinder(test.pool)
		finder.serviceRanges.Put(model.Key{Name: "kubernetes"}, &[]netip.Prefix{netip.MustParsePrefix("10.96.0.0/16")})
		addr, err := finder.Find(model.Key{Name: "web"}, test.family, func(netip.Addr) bool { return test.full })
		if reconcile.ReasonOf(err) != test.reason || clean.Contains(addr) != (err == nil) {
			t.Errorf("%+v: got %s, %v", test, addr, err)
		}
	}
}

func TestAFullRangeIsSearchedOnceASecond(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		first, second := netip.MustParsePrefix("243.0.0.0/24"), netip.MustParsePrefix("243.1.0.0/16")
		finder := NewFinder(pool.Pool{first, second})
		looks := 0
		for i := range 100 {
			addr, err := finder.Find(model.Key{Name: fmt.Sprint(i)}, model.IPv4, func(addr netip.Addr) bool {
				looks++
				return first.Contains(addr)
			})
			if !second.Contains(addr) {
				t.Fatal(addr, err)
			}
		}
		time.Sleep(fullFor)
		addr, err := finder.Find(model.Key{Name: "later"}, model.IPv4, func(netip.Addr) bool { return false })
		if looks != 254+100 || !first.Contains(addr) {
			t.Errorf("%d looks, and then %s, %v", looks, addr, err)
		}
	})
}
