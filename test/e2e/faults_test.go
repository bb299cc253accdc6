package e2e

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/test/bed"
)

// history sees every version of every import, and fails the test if an address moves or is ever in two at once.
type history struct {
	t     *testing.T
	addrs map[model.Key]string
	owner map[string]model.Key
}

func watchHistory(t *testing.T, cluster *bed.Cluster) {
	t.Helper()
	inform := kube.Inform(cluster.Imports.Collection(), func(imp *kube.ServiceImport) *[]string { return &imp.Spec.IPs })
	seen := &history{t, map[model.Key]string{}, map[string]model.Key{}}
	var watching sync.WaitGroup
	watching.Go(func() { inform(t.Context(), seen, func(error) {}) })
	t.Cleanup(watching.Wait)
}

func (h *history) Replace(all map[model.Key]*[]string) {
	for key, ips := range all {
		h.Put(key, ips)
	}
}

func (h *history) Put(key model.Key, ips *[]string) {
	if ips == nil || (len(*ips) == 0 && h.addrs[key] == "") {
		return
	}
	now := strings.Join(*ips, ",")
	before := h.addrs[key]
	if before != "" && before != now {
		h.t.Errorf("%s moved from %s to %s", key, before, now)
	}
	h.addrs[key] = now
	for _, ip := range *ips {
		other, taken := h.owner[ip]
		if taken && other != key {
			h.t.Errorf("%s was given to both %s and %s", ip, other, key)
		}
		h.owner[ip] = key
	}
}

// awaitLedger waits until count imports have addresses, and the ledger has their claims and no other.
func awaitLedger(t *testing.T, cluster, ledger *bed.Cluster, count int) {
	t.Helper()
	bed.Eventually(t, func() error {
		want, served := map[string]string{}, 0
		for key, ips := range cluster.AllIPs() {
			for ip := range strings.FieldsFuncSeq(ips, func(r rune) bool { return r == ',' }) {
				want[ip] = key.String() + " held"
			}
			served += min(len(ips), 1)
		}
		got := ledger.Claims()
		if served != count || !maps.Equal(got, want) {
			return fmt.Errorf("%d of %d imports have %d addresses, and the ledger has %d claims or other owners", served, count, len(want), len(got))
		}
		return nil
	})
	// The history needs a moment to hear of the last write.
	time.Sleep(300 * time.Millisecond)
}

func createNumbered(t *testing.T, cluster *bed.Cluster, first, count int) {
	t.Helper()
	bed.Must(t, bed.InParallel(count, 4, func(i int) error {
		return cluster.CreateImport(bed.Import(fmt.Sprint("svc-", first+i)))
	}))
}

func TestReplicasUnderFaults(t *testing.T) {
	t.Parallel()
	for name, namespaces := range map[string][]string{
		"one Lease": {"default", "default", "default"},
		// A Lease in each namespace makes two replicas lead at once.
		"two leaders": {"default", "kube-public", "default"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := bed.StartCluster(t, bed.ClusterOptions{})
			watchHistory(t, cluster)
			replicas, links := make([]*bed.CoreDNS, 3), []*bed.Link{cluster.NewLink(), cluster.NewLink(), cluster.NewLink()}
			start := func(i int) {
				kubeconfig := cluster.KubeconfigFor(bed.Login{Server: links[i].Addr, Namespace: namespaces[i]})
				replicas[i] = bed.StartCoreDNS(t, bed.Block(bed.Plugin("kubeconfig "+kubeconfig, "allocate 243.0.0.0/23", "quarantine 2s")))
			}
			for i := range replicas {
				start(i)
			}
			// leader finds who has the Lease in the default namespace, not counting one replica that may think so.
			leader := func(except int) (found int) {
				bed.Eventually(t, func() error {
					found = slices.IndexFunc([]int{0, 1, 2}, func(i int) bool {
						return i != except && namespaces[i] == "default" && replicas[i].Metric("allocator_leader") == 1
					})
					return bed.Equal("there is a leader", found >= 0, true)
				})
				return found
			}
			faults := []struct{ begin, end func(i int) }{
				{func(i int) { replicas[i].Kill() }, start},
				{func(i int) { replicas[i].Signal(syscall.SIGSTOP) }, func(i int) { replicas[i].Signal(syscall.SIGCONT) }},
				{func(i int) { links[i].Cut() }, func(i int) { links[i].Mend() }},
			}
			victim := leader(-1)
			for round, fault := range faults {
				createNumbered(t, cluster, round*150, 100)
				// The fault begins in the middle of the victim's work.
				fault.begin(victim)
				createNumbered(t, cluster, round*150+100, 50)
				successor := leader(victim)
				fault.end(victim)
				victim = successor
			}
			createNumbered(t, cluster, 450, 50)
			awaitLedger(t, cluster, cluster, 500)
			for _, replica := range replicas {
				replica.Await("svc-499", cluster.IPs("svc-499"))
			}
		})
	}
}

// Some writes are refused, carried out but reported as failed, or carried out long after its sender gave up.
func TestUnreliableWrites(t *testing.T) {
	t.Parallel()
	cluster := bed.StartCluster(t, bed.ClusterOptions{})
	watchHistory(t, cluster)
	var writes atomic.Int64
	unreliable := cluster.Intercept(func(w http.ResponseWriter, r *http.Request, passOn http.Handler) {
		if r.Method == http.MethodGet || strings.Contains(r.URL.Path, "/leases") {
			passOn.ServeHTTP(w, r)
			return
		}
		switch writes.Add(1) % 11 {
		case 0:
		case 4:
			passOn.ServeHTTP(httptest.NewRecorder(), r)
		case 7:
			body, _ := io.ReadAll(r.Body)
			late := r.Clone(t.Context())
			late.Body = io.NopCloser(bytes.NewReader(body))
			time.AfterFunc(time.Second, func() { passOn.ServeHTTP(httptest.NewRecorder(), late) })
		default:
			passOn.ServeHTTP(w, r)
			return
		}
		http.Error(w, "injected fault", http.StatusBadGateway)
	})
	for _, namespace := range []string{"default", "kube-public"} {
		kubeconfig := cluster.KubeconfigFor(bed.Login{Server: unreliable, Namespace: namespace})
		bed.StartCoreDNS(t, bed.Block(bed.Plugin("kubeconfig "+kubeconfig, "allocate 243.0.0.0/26", "quarantine 1s")))
	}
	createNumbered(t, cluster, 0, 60)
	awaitLedger(t, cluster, cluster, 60)
	for i := range 30 {
		cluster.DeleteImport(fmt.Sprint("svc-", i))
	}
	awaitLedger(t, cluster, cluster, 30)
	time.Sleep(1500 * time.Millisecond)
	awaitLedger(t, cluster, cluster, 30)
}
