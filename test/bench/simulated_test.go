//go:build linux

package bench

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/controller/probes"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/test/bed"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// simulated is a member that exists only as its objects on the hub.
type simulated struct {
	b   *testing.B
	hub *bed.Cluster
	id  string
	// objects has the objects as they were first stored.
	objects []*hub.Object
	probes  []string
}

func newSimulated(b *testing.B, hub *bed.Cluster, count int) (all []*simulated) {
	b.Helper()
	for i := range count {
		all = append(all, &simulated{b: b, hub: hub, id: fmt.Sprint("member-", i)})
	}
	return all
}

func stampNow() hub.Stamp { return hub.Stamp(time.Now().UnixMicro()) }

func (s *simulated) slice(service string, endpoints, generation int) *hub.Object {
	content, _ := exported.SliceOf(bed.OwnSlice(service, 0, placed(0, bed.Endpoints(nthAddr(1, generation%4), 0, endpoints))...))
	return hub.NewSlice(s.id, bed.Key(service), "only", &content)
}

func (s *simulated) configMap(object *hub.Object) *corev1.ConfigMap {
	configMap, err := object.ConfigMap(stampNow())
	bed.Must(s.b, err)
	return configMap
}

func (s *simulated) create(configMap *corev1.ConfigMap) {
	stored, err := hub.ConfigMaps(s.hub.Client).Create(s.b.Context(), configMap, metav1.CreateOptions{})
	bed.Must(s.b, err)
	s.objects = append(s.objects, hub.ReadHeader(stored))
}

// export stores a headless service with one slice.
func (s *simulated) export(service string, endpoints int) {
	slice := s.slice(service, endpoints, 0)
	export := &hub.Export{Created: 1, Service: exported.Service{Headless: true, Ports: slice.Slice.Ports}, Slices: []string{slice.ID}}
	s.create(s.configMap(slice))
	s.create(s.configMap(hub.NewExport(s.id, bed.Key(service), export)))
}

func (s *simulated) change(service string, generation int) {
	_, err := hub.ConfigMaps(s.hub.Client).Update(s.b.Context(), s.configMap(s.slice(service, 15, generation)), metav1.UpdateOptions{})
	bed.Must(s.b, err)
}

func (s *simulated) renew(ctx context.Context) error {
	lease := hub.MemberLease{ID: s.id, Inventory: hub.InventoryOf(slices.Values(s.objects), stampNow())}
	lease.Probes = s.probes
	stored, err := s.hub.CoordinationV1().Leases(s.hub.Namespace).Get(ctx, hub.MemberName(s.id), metav1.GetOptions{})
	if err == nil {
		lease.Version = stored.ResourceVersion
	}
	return lease.Store(ctx, s.hub.Client)
}

// keepRenewing has each member renew its Lease every 5 s, until the benchmark ends. They export no more after that.
func keepRenewing(b *testing.B, all []*simulated) {
	b.Helper()
	ctx := b.Context()
	stopped := make(chan error)
	go func() {
		var err error
		turns := time.Tick(5 * time.Second / time.Duration(len(all)))
		for i := 0; err == nil && ctx.Err() == nil; i++ {
			err = all[i%len(all)].renew(context.WithoutCancel(ctx))
			<-turns
		}
		stopped <- err
	}()
	b.Cleanup(func() { bed.Must(b, <-stopped) })
}

// probe has the member answer probes, and probe a real one at its address.
func (s *simulated) probe(member, address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	bed.Must(s.b, err)
	s.b.Cleanup(func() { _ = listener.Close() })
	responder := &probes.Responder{}
	responder.Identify(s.id)
	go responder.Serve(listener)
	s.probes = []string{listener.Addr().String()}

	options := probes.Options{Address: netip.MustParseAddrPort(s.probes[0]), Timeout: probes.DefaultTimeout, Dial: (&net.Dialer{}).DialContext}
	prober := probes.NewProber(options, func(string, model.Reachability) {})
	prober.Publish(member, []string{address})
	go prober.Run(s.b.Context(), func() bool { return true })
}
