//go:build linux

package bench

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/controller/probes"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/test/bed"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// simulated is a member that exists only as its objects on the hub.
type simulated struct {
	hub     *member
	id      string
	objects []*hub.Object // as stored when it joined
	probes  []string
}

func stampNow() hub.Stamp { return hub.Stamp(time.Now().UnixMicro()) }

func (s *simulated) slice(service string, generation int) *hub.Object {
	content, _ := exported.SliceOf(ownSlice(0, generation))
	return hub.NewSlice(s.id, bed.Key(service), "only", &content)
}

func (s *simulated) configMap(object *hub.Object) *corev1.ConfigMap {
	configMap, err := object.ConfigMap(stampNow())
	bed.Must(s.hub.b, err)
	return configMap
}

func (s *simulated) export(service string) {
	slice := s.slice(service, 0)
	export := &hub.Export{Created: 1, Service: exported.Service{Headless: true, Ports: slice.Slice.Ports}, Slices: []string{slice.ID}}
	for _, object := range []*hub.Object{slice, hub.NewExport(s.id, bed.Key(service), export)} {
		stored, err := s.hub.CoreV1().ConfigMaps(s.hub.Namespace).Create(s.hub.b.Context(), s.configMap(object), metav1.CreateOptions{})
		bed.Must(s.hub.b, err)
		s.objects = append(s.objects, hub.ReadObject(stored))
	}
}

func (s *simulated) change(service string, generation int) {
	configMap := s.configMap(s.slice(service, generation))
	_, err := s.hub.CoreV1().ConfigMaps(s.hub.Namespace).Update(s.hub.b.Context(), configMap, metav1.UpdateOptions{})
	bed.Must(s.hub.b, err)
}

func (s *simulated) renew(ctx context.Context) error {
	lease := hub.MemberLease{ID: s.id, Inventory: hub.InventoryOf(s.objects, stampNow())}
	lease.Probes = s.probes
	stored, err := s.hub.CoordinationV1().Leases(s.hub.Namespace).Get(ctx, hub.MemberName(s.id), metav1.GetOptions{})
	if err == nil {
		lease.Version = stored.ResourceVersion
	}
	return lease.Store(ctx, s.hub.Client)
}

// probe has the member answer probes, and probe the real one at its address.
func (s *simulated) probe(home string) {
	b := s.hub.b
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	bed.Must(b, err)
	b.Cleanup(func() { _ = listener.Close() })
	responder := &probes.Responder{}
	responder.Identify(s.id)
	go responder.Serve(listener)
	s.probes = []string{listener.Addr().String()}

	options := probes.Options{Address: netip.MustParseAddrPort(s.probes[0]), Timeout: probes.DefaultTimeout, Dial: (&net.Dialer{}).DialContext}
	prober := probes.NewProber(options, func(string, model.Reach) {})
	prober.Publish(s.hub.id, []string{home})
	go prober.Run(b.Context(), func() bool { return true })
}

// simulate returns one of the other members of a new clusterset. Each exports the service shared, and 20 of its own.
// With the real member's address for probes, they all probe it and are probed by it.
func simulate(b *testing.B, members int, probeAddress string) *simulated {
	b.Helper()
	home := newMember(b, "home", "", "--probe-address="+probeAddress)
	others := make([]*simulated, members-1)
	for i := range others {
		others[i] = &simulated{hub: home, id: fmt.Sprint("member-", i)}
		if probeAddress != "" {
			others[i].probe(probeAddress)
		}
		others[i].export("shared")
		for n := range 20 {
			others[i].export(fmt.Sprint("own-", i, "-", n))
		}
	}
	ctx, stop := context.WithCancel(b.Context())
	stopped := make(chan error)
	go func() {
		var err error
		for i := 0; err == nil && run.Sleep(ctx, 5*time.Second/time.Duration(len(others))); i++ {
			err = others[i%len(others)].renew(context.WithoutCancel(ctx))
		}
		stopped <- err
	}()
	b.Cleanup(func() {
		stop()
		bed.Must(b, <-stopped)
	})
	home.awaitImports(1 + 20*len(others))
	return others[0]
}

// BenchmarkMembers measures one controller's CPU for another member's change, in clustersets of 50 and of 2.
func BenchmarkMembers(b *testing.B) {
	const changes = 20
	changers := []*simulated{simulate(b, 50, ""), simulate(b, 2, "")}
	time.Sleep(10 * time.Second) // for each member's first renewal
	t := newTable()
	for _, service := range []struct{ name, what string }{{"own-0-0", "one member exports"}, {"shared", "all export"}} {
		generations, writes := make([]int, 2), make([]float64, 2)
		for i, changer := range changers {
			writes[i] = -changer.hub.Writes()
		}
		cpu := warmed(20, 2, func(i contender) float64 {
			controller := changers[i].hub.process()
			before := controller.cpu()
			for range changes {
				generations[i]++
				changers[i].change(service.name, generations[i])
				time.Sleep(25 * time.Millisecond) // so that each change is applied by itself
			}
			return millis(controller.cpu()-before) / changes
		})
		for i, changer := range changers {
			writes[i] = (writes[i]+changer.hub.Writes())/float64(generations[i]) - 1
			bed.Must(b, bed.Equal("most changes were applied by themselves", writes[i] > 0.9, true))
		}
		t.meansAtMost("CPU for a change to a service that "+service.what+", with 50 members against 2", "ms", cpu, 1.5)
		t.atMost("the member's writes for it", "", writes[0], writes[1], 1.5)
	}
}

// BenchmarkProbes measures what it costs a controller at rest to probe 50 members, and to answer their probes.
func BenchmarkProbes(b *testing.B) {
	const others, round = 50, 5 * time.Second
	homes := []*member{simulate(b, 1+others, fmt.Sprint("127.0.0.1:", bed.FreePort(b))).hub, simulate(b, 1+others, "").hub}
	homes[0].controller.AwaitMetric(others, "member_reach", `reach="reachable"`)
	percent := warmed(4, 2, func(i contender) float64 {
		before := homes[i].process().cpu()
		time.Sleep(round)
		return 100 * float64(homes[i].process().cpu()-before) / float64(round)
	})
	what := fmt.Sprintf("CPU for probes to and from 50 members, above the %.1f%% without", percent[1].mean())
	newTable().within(what, "% of a core", percent[0].mean()-percent[1].mean(), 2)
}
