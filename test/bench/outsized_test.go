//go:build linux

package bench

import (
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/clusterset/clusterset/test/bed"
	"github.com/clusterset/clusterset/test/figures"

	"github.com/miekg/dns"
	discoveryv1 "k8s.io/api/discovery/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// nthAddr returns a different pod address for each n below 2^22, and for each generation below 4.
func nthAddr(n, generation int) string {
	return netip.AddrFrom4([4]byte{10, byte(generation<<6 + n>>16), byte(n >> 8), byte(n)}).String()
}

// nthSlice returns one of a service's slices, which all have that size. generation moves all its addresses.
func nthSlice(service string, n, size, generation int) *discoveryv1.EndpointSlice {
	return bed.Slice(service, "east", n, bed.Endpoints(nthAddr(1+n*size, generation), n*size, size)...)
}

func firstPod(service string) string { return "pod-0.east." + bed.Domain(service) }

// BenchmarkManyPorts measures the memory that one tenant's headless service can take.
func BenchmarkManyPorts(b *testing.B) {
	const perSlice = 1000
	t := figures.NewTable()
	for _, size := range []struct{ addresses, ports int }{{2000, 4000}, {50000, 1000}} {
		r := newRig(b)
		r.CreateImports(bed.Headless(big))
		ports := make([]discoveryv1.EndpointPort, size.ports)
		for i := range ports {
			ports[i] = discoveryv1.EndpointPort{Name: new(fmt.Sprint("p", i)), Port: new(int32(1 + i))}
		}
		createSlices(b, r.Cluster, size.addresses/perSlice, func(n int) *discoveryv1.EndpointSlice {
			slice := nthSlice(big, n, perSlice, 0)
			slice.Ports = ports
			return slice
		})
		peaks := inTurn(3, 2, func(who contender) float64 {
			s, _ := r.start(who)
			defer s.Kill()
			s.Await("none", "NXDOMAIN")
			s.awaitIdle()
			return s.peak()
		})
		what := fmt.Sprintf("peak memory for %d addresses with %d ports, against the peer", size.addresses, size.ports)
		t.Ratio(what, "MiB", peaks[ours].Median(), peaks[peer].Median(), figures.Goal(1.2))
		r.askEverythingUnderLimit()
		r.Server.Kill()
	}
}

// askEverythingUnderLimit fails if the largest replies about the big service, or the start of a transfer, get the server killed.
func (r *rig) askEverythingUnderLimit() {
	s := launchLimited(r.b, "transfer {\nto 127.0.0.1\n}", r.directive(ours))
	defer s.Kill()
	s.awaitCode(big, dns.RcodeSuccess)
	for range 100 {
		for _, qtype := range []uint16{dns.TypeA, dns.TypeSRV} {
			reply := s.Ask(bed.Question{Type: qtype, Name: bed.Domain(big), TCP: true})
			bed.Must(r.b, bed.Equal("a full reply", len(reply.Answer) > 500, true))
		}
	}
	envelopes, err := new(dns.Transfer).In(new(dns.Msg).SetAxfr("clusterset.local."), s.Addr)
	bed.Must(r.b, err)
	for records := 0; records < 2_000_000; {
		envelope := <-envelopes
		if envelope == nil || envelope.Error != nil {
			r.b.Fatalf("the transfer ended after %d records: %v", records, envelope)
		}
		records += len(envelope.RR)
	}
}

// BenchmarkSliceChange replaces all 100 addresses of one slice, in a service of 20,000 endpoints and in one of 500, and then queries it.
func BenchmarkSliceChange(b *testing.B) {
	const perSlice = 100
	r := newRig(b)
	sizes := []int{20_000, 500}
	headless, routed := []string{"large", "small"}, []string{"large-routed", "small-routed"}
	for i, size := range sizes {
		r.CreateImports(bed.Headless(headless[i]), bed.Import(routed[i]))
		for _, service := range []string{headless[i], routed[i]} {
			createSlices(b, r.Cluster, size/perSlice, func(n int) *discoveryv1.EndpointSlice { return nthSlice(service, n, perSlice, 0) })
		}
	}
	r.confine()
	generations := map[string]int{}
	measure := func(s server, service string) float64 {
		const changes = 10
		before := s.cpu()
		for range changes {
			generations[service]++
			updateSlice(b, r.Cluster, nthSlice(service, 0, perSlice, generations[service]%4))
			// The pause has each change applied by itself.
			time.Sleep(40 * time.Millisecond)
			s.Ask(bed.Question{Type: dns.TypeA, Name: bed.Domain(service), Buffer: 4096})
		}
		return millis(s.cpu()-before) / changes
	}

	t := figures.NewTable()
	s, _ := r.start(ours)
	other, _ := r.start(peer)
	cpu := warmed(20, 3, func(i contender) float64 { return measure([]server{s, s, other}[i], headless[i%2]) })
	bed.Must(b, s.Check(dns.TypeA, firstPod("large"), nthAddr(1, generations["large"]%4)))
	t.Means("CPU for a change among 20,000 endpoints, against 500", "ms", cpu, figures.Goal(3))
	t.Means("the same, against the peer", "ms", []figures.Samples{cpu[0], cpu[2]}, figures.Goal(1))
	s.Kill()
	other.Kill()

	s = launch(b, r.directive(ours, "allocate service"))
	r.AwaitIPs(routed[0], 1)
	s.awaitIdle()
	before := r.Writes()
	cpu = warmed(20, 2, func(i contender) float64 { return measure(s, routed[i]) })
	changes := generations[routed[0]] + generations[routed[1]]
	bed.Must(b, bed.Equal("most changes were copied by themselves", r.Writes()-before > 1.9*float64(changes), true))
	t.Means("the same with a derived Service, against 500", "ms", cpu, figures.Goal(3))
}

// timeGoodImport returns the median of the milliseconds that a change to a small service takes to be answered.
func (r *rig) timeGoodImport(s server) float64 {
	var all figures.Samples
	for generation := 1; generation <= 40; generation++ {
		all = append(all, s.timeChange(r.Cluster, nthSlice("good", 0, 1, generation%4), firstPod("good")))
		time.Sleep(23 * time.Millisecond)
	}
	return all.Median()
}

// BenchmarkManySlices measures a service of 40,000 slices, and what its changes do to another's.
func BenchmarkManySlices(b *testing.B) {
	r := newRig(b)
	r.CreateImports(bed.Headless(big), bed.Headless("good"))
	r.PutSlices(nthSlice("good", 0, 1, 0))
	var perSlice []float64
	made := 0
	for _, count := range []int{10_000, 40_000} {
		createSlices(b, r.Cluster, count-made, func(n int) *discoveryv1.EndpointSlice { return nthSlice(big, made+n, 1, 0) })
		made = count
		cpu := inTurn(3, 1, func(contender) float64 {
			s, _ := r.start(ours)
			defer s.Kill()
			return float64(s.awaitIdle().Microseconds()) / float64(count)
		})
		perSlice = append(perSlice, cpu[0].Median())
	}
	t := figures.NewTable()
	t.Ratio("CPU per slice to start with 40,000 in one service, against 10,000", "µs", perSlice[1], perSlice[0], figures.Goal(linear))

	s := launchLimited(b, r.directive(ours))
	s.awaitCode(big, dns.RcodeSuccess)
	r.confine()
	var done atomic.Bool
	var churning sync.WaitGroup
	churning.Go(func() {
		for n := 0; !done.Load(); n++ {
			updateSlice(b, r.Cluster, nthSlice(big, n, 1, 1))
			time.Sleep(50 * time.Millisecond)
		}
	})
	delay := r.timeGoodImport(s)
	done.Store(true)
	churning.Wait()
	t.Absolute("from a write to another service's answer, while those change 20 times a second", "ms", delay, figures.Goal(noDelay))
}

const (
	// linear is how much more each item may cost among four times as many. A quadratic cost would give 4.
	linear = 1.5
	// noDelay is in milliseconds.
	noDelay = 100
)

// BenchmarkWideImports gives each of the allocator's workers an import of 20,000 ports, and times another's address.
func BenchmarkWideImports(b *testing.B) {
	var perPort, waits []float64
	var peak float64
	for _, count := range []int{5000, 20_000} {
		r := newRig(b)
		s := launch(b, r.directive(ours, "allocate service"))
		r.CreateImports(bed.Import("first"))
		r.AwaitIPs("first", 1)
		before := s.awaitIdle()
		ports := make([]mcs.ServicePort, count)
		for i := range ports {
			ports[i] = mcs.ServicePort{Name: fmt.Sprint("p", i), Port: int32(1 + i)}
		}
		for i := range writers {
			wide := bed.Import(fmt.Sprint("wide-", i))
			wide.Spec.Ports = ports
			r.CreateImports(wide)
		}
		began := time.Now()
		r.CreateImports(bed.Import("good"))
		s.Await("good", r.AwaitIPs("good", 1))
		waits = append(waits, time.Since(began).Seconds())
		for i := range writers {
			r.AwaitIPs(fmt.Sprint("wide-", i), 1)
		}
		perPort = append(perPort, float64((s.awaitIdle()-before).Microseconds())/float64(writers*count))
		peak = s.peak()
		s.Kill()
		r.Server.Kill()
	}
	t := figures.NewTable()
	t.Ratio(
		"CPU per port for 12 imports of 20,000 ports with derived Services, against 5,000",
		"µs",
		perPort[1],
		perPort[0],
		figures.Goal(linear),
	)
	t.Absolute("until an import that comes after them is answered", "s", waits[1], figures.Goal(1))
	fmt.Printf("\nWith those, the peak memory is %.0f MiB.\n", peak)
}
