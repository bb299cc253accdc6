package cache

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/model"
)

var everything = Options{ClusterID: "east", ClusterNames: true, Reverse: true, ZoneBytes: 200}

// records lists every record that a snapshot can answer with, in a form that does not depend on the snapshot's own order.
func records(snapshot *Snapshot) []string {
	lines := []string{fmt.Sprint(snapshot.Totals)}
	for _, service := range snapshot.Services() {
		for node := range service.Nodes() {
			lines = append(lines, fmt.Sprint(node.Name, " is found: ", service.Node(node.Name) == node))
			for _, address := range slices.Concat(node.Addrs[:]...) {
				lines = append(lines, fmt.Sprint(node.Name, " A ", address.Addr, address.Local))
			}
			for target := range service.SRVs(node, 0, nil) {
				lines = append(lines, fmt.Sprint(node.Name, " SRV ", target.Host.Name, " ", target.Port))
			}
		}
	}
	for pointer := range snapshot.Pointers(netip.MustParsePrefix("0.0.0.0/0")) {
		lines = append(lines, fmt.Sprint(pointer.Addr, " PTR ", pointer.Host.Name))
	}
	slices.Sort(lines)
	return lines
}

// unsharded returns the snapshot that a service would give if it were too small to be sharded.
func unsharded(source model.Service) *Snapshot {
	c := New(everything)
	b := newBuilder(source, everything)
	c.replace(source.Import.Key, nil, b.buildFrom(b.parts(), newShards(1)))
	return &c.draft
}

// randomSlice draws from few enough addresses and names that slices overlap.
func randomSlice(random *rand.Rand, name string) *model.Slice {
	slice := &model.Slice{
		Key:     model.Key{Name: name},
		Cluster: []string{"", "east", "west", "a.b"}[random.IntN(4)],
		Ports:   []model.Port{{Name: fmt.Sprint("p", random.IntN(2)), Protocol: "TCP", Number: uint16(1 + random.IntN(2))}},
	}
	for range random.IntN(200) {
		hostname := []string{"", "west", strings.Repeat("x", 60), fmt.Sprint("pod-", random.IntN(500))}[min(random.IntN(9), 3)]
		e := endpointAt(random.IntN(2000), hostname)
		e.Ready = random.IntN(5) > 0
		e.PodName = hostname != "" && random.IntN(9) == 0
		slice.Endpoints = append(slice.Endpoints, e)
	}
	return slice
}

func TestALargeServiceAnswersAsASmallOneWouldAfterAnyChanges(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	c := New(everything)
	imp := headless
	all := map[string]*model.Slice{}
	var earlier *Snapshot
	var earlierRecords []string
	sharded := 0
	for step := range 150 {
		name := fmt.Sprint("slice-", random.IntN(20))
		switch random.IntN(8) {
		case 0:
			delete(all, name)
		case 1:
			imp = &model.Import{Key: imp.Key, Headless: random.IntN(4) > 0, Created: random.Int64N(2)}
			imp.Members = model.ParseMembers([]string{"", "east=drained", "west=silent,a.b=drained"}[random.IntN(3)])
		default:
			all[name] = randomSlice(random, name)
		}
		source := model.Service{Import: imp}
		for _, name := range slices.Sorted(maps.Keys(all)) {
			source.Slices = append(source.Slices, all[name])
		}
		c.Apply(model.Live, map[model.Key]model.Service{imp.Key: source}, time.Now())
		sharded += len(c.large)
		if step%5 != 0 {
			continue
		}
		got := records(c.Load())
		if !slices.Equal(got, records(unsharded(source))) {
			t.Fatalf("step %d: the records differ from those of one shard", step)
		}
		if earlier != nil && !slices.Equal(records(earlier), earlierRecords) {
			t.Fatalf("step %d: an earlier snapshot has changed", step)
		}
		earlier, earlierRecords = c.Load(), got
	}
	if sharded < 50 {
		t.Errorf("it was sharded in only %d steps", sharded)
	}
}

// wide returns a headless service whose slices have 100 endpoints each, and come from two clusters.
func wide(endpoints int) model.Service {
	source := model.Service{Import: headless}
	for n := range endpoints / 100 {
		source.Slices = append(source.Slices, wideSlice(n, 0))
	}
	return source
}

func wideSlice(n, generation int) *model.Slice {
	slice := &model.Slice{Key: model.Key{Name: fmt.Sprintf("%04d", n)}, Cluster: []string{"east", "west"}[n%2]}
	for i := range 100 {
		slice.Endpoints = append(slice.Endpoints, endpointAt(generation<<16+n*100+i, ""))
	}
	return slice
}

func TestAChangeRemakesOnlyTheShardsThatItTouches(t *testing.T) {
	t.Parallel()
	source := wide(20_000)
	before, shards := build(source, Options{}, nil)
	source.Slices[7] = wideSlice(7, 1)
	after, _ := build(source, Options{}, shards)
	remade := 0
	for i, nodes := range after.hosts {
		if len(nodes) > 0 && (len(before.hosts[i]) == 0 || &nodes[0] != &before.hosts[i][0]) {
			remade++
		}
	}
	if remade == 0 || remade > 200 {
		t.Errorf("100 endpoints left and 100 came, and %d of %d shards were made again", remade, len(after.hosts))
	}
}

func TestEveryRunOfALargeServiceHasItsClustersInProportion(t *testing.T) {
	t.Parallel()
	source := wide(3000)
	for n, slice := range source.Slices {
		slice.Cluster = []string{"home", "east", "east", "west", "west", "west"}[n%6]
	}
	service, _ := build(source, Options{ClusterID: "home"}, nil)
	addrs := service.root.Addrs[model.IPv4]
	for start := range len(addrs) - 30 {
		local := len(slices.DeleteFunc(slices.Clone(addrs[start:start+30]), func(a Address) bool { return !a.Local }))
		west := len(slices.DeleteFunc(slices.Clone(service.listeners[start:start+30]), func(l listener) bool { return l.host.Cluster != "west" }))
		if local != 5 || west != 15 {
			t.Fatalf("of 30 from %d: %d addresses from the cluster with a sixth, and %d hosts from that with half", start, local, west)
		}
	}
}

func BenchmarkOneSliceChanges(b *testing.B) {
	for _, endpoints := range []int{500, 20_000} {
		b.Run(fmt.Sprint(endpoints), func(b *testing.B) {
			c, source := New(Options{Reverse: true}), wide(endpoints)
			changes := map[model.Key]model.Service{headless.Key: source}
			c.Apply(model.Live, changes, time.Now())
			for generation := 1; b.Loop(); generation++ {
				source.Slices[3] = wideSlice(3, generation%2)
				c.Apply(model.Live, changes, time.Now())
			}
		})
	}
}
