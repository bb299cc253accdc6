package checks

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/clusterset/clusterset/internal/controller/importcache"
	"github.com/clusterset/clusterset/internal/controller/probes"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/model"
)

const port = 5432

// trial is a checker in virtual time, on a network where every connection succeeds unless the test says otherwise.
type trial struct {
	*Checker
	imports *importcache.Cache
	// refusals is how many more connections will be refused.
	refusals, dials atomic.Int64
}

func (tr *trial) connect(context.Context, string, string) (net.Conn, error) {
	tr.dials.Add(1)
	if tr.refusals.Add(-1) >= 0 {
		return nil, errors.New("connection refused")
	}
	near, _ := net.Pipe()
	return near, nil
}

func runTrial(t *testing.T, test func(t *testing.T, tr *trial)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		tr := &trial{imports: importcache.New(1 << 20)}
		tr.Checker = New(tr.imports, probes.Options{Dial: tr.connect}, true)
		go tr.Run(t.Context(), func() bool { return true })
		test(t, tr)
	})
}

// advance lets virtual time pass. A tick may fall on the very last instant, so it also waits for the checker to finish that tick.
func advance(by time.Duration) {
	time.Sleep(by)
	synctest.Wait()
}

// importService gives a service of a one-letter name one slice with so many endpoints.
func (tr *trial) importService(name string, endpoints int) *imported.Slice {
	slice := &imported.Slice{Service: model.Key{Name: name}, Origin: hub.Origin{CheckPort: port}}
	slice.Key = slice.Service
	for addr := netip.AddrFrom4([4]byte{10, name[0], 0, 1}); len(slice.Checked) < endpoints; addr = addr.Next() {
		slice.Checked = append(slice.Checked, addr)
	}
	tr.imports.SliceChanged.Notify(importcache.SliceChange{Next: slice})
	return slice
}

func TestAnEndpointFailsInTimeAndReturnsAfterTenSecondsOfAnswers(t *testing.T) {
	runTrial(t, func(t *testing.T, tr *trial) {
		t.Helper()
		slice := tr.importService("a", 1)
		expectAfter := func(wait time.Duration, failing int) {
			t.Helper()
			advance(wait)
			if got := tr.Failing(slice.Service, slice.Checked, port, nil); len(got) != failing {
				t.Fatalf("after %s, these fail: %v", wait, got)
			}
		}
		tr.refusals.Store(1)
		expectAfter(time.Second, 0)
		tr.refusals.Store(1000)
		expectAfter(interval, 1)
		tr.refusals.Store(0)
		expectAfter(10*time.Second, 1)
		expectAfter(interval, 0)

		t.Log("One failure on the way back starts the ten seconds again")
		tr.refusals.Store(failuresToFail)
		expectAfter(2*interval, 1)
		tr.refusals.Store(1)
		expectAfter(3*interval, 1)
		expectAfter(interval, 0)
	})
}

func TestTheLargestServicesGoPastTheLimitAndConnectionsAreSpreadOut(t *testing.T) {
	runTrial(t, func(t *testing.T, tr *trial) {
		t.Helper()
		tr.refusals.Store(1 << 30)
		large := tr.importService("a", MaxEndpoints-100)
		small := tr.importService("b", 100)
		for second := range 10 {
			advance(time.Second)
			if dials := tr.dials.Swap(0); dials > 1000 {
				t.Errorf("%d connections began in second %d", dials, second)
			}
		}
		if counts := tr.Counts(); counts["failing"] != MaxEndpoints {
			t.Errorf("at the limit, got %v", counts)
		}
		tr.importService("c", 1)
		advance(time.Second)
		isLargeChecked := len(tr.Failing(large.Service, large.Checked, port, large.Checked)) > 0
		if fmt.Sprint(tr.PastLimit()) != "[/a]" || isLargeChecked || len(tr.Failing(small.Service, small.Checked, port, nil)) != 100 {
			t.Errorf("past the limit are %v, with %v", tr.PastLimit(), tr.Counts())
		}
	})
}

func TestAControllerOnLoopbackMakesNoChecks(t *testing.T) {
	t.Parallel()
	options := probes.Options{Address: netip.MustParseAddrPort("127.0.0.1:9154"), Dial: (&trial{}).connect}
	if New(importcache.New(1<<20), options, true).IsOn() {
		t.Error("it does")
	}
}
