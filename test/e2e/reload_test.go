package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/clusterset/clusterset/test/bed"

	"github.com/miekg/dns"
)

// footprint returns the goroutines that run the plugin's code or client-go's, and the live heap after a collection.
func footprint(t *testing.T, profiler string) (goroutines, heap int) {
	t.Helper()
	stacks, _ := bed.Get("http://" + profiler + "/debug/pprof/goroutine?debug=2")
	for stack := range strings.SplitSeq(stacks, "\n\n") {
		if strings.Contains(stack, "/clusterset") && !strings.Contains(stack, "ServeDNS") || strings.Contains(stack, "k8s.io/") {
			goroutines++
		}
	}
	profile, _ := bed.Get("http://" + profiler + "/debug/pprof/heap?debug=1&gc=1")
	match := regexp.MustCompile(`# HeapAlloc = (\d+)`).FindStringSubmatch(profile)
	if match == nil || goroutines == 0 {
		t.Fatalf("no profile: %.200s", profile)
	}
	heap, _ = strconv.Atoi(match[1])
	return goroutines, heap
}

func TestAHundredReloads(t *testing.T) {
	t.Parallel()
	cluster := bed.StartCluster(t, bed.ClusterOptions{})
	cluster.CreateImports(bed.Import("web"), bed.Headless("db"))
	// The slice is large so that a leaked snapshot would show in the heap.
	cluster.PutSlices(bed.Slice("db", "east", 0, bed.Endpoints("10.1.0.1", 0, 1000)...))
	link, profiler, state := cluster.NewLink(), fmt.Sprint("127.0.0.1:", bed.FreePort(t)), t.TempDir()
	kubeconfig := "kubeconfig " + cluster.KubeconfigFor(bed.Login{Server: link.Addr})
	corefile := func(options ...string) string {
		// The second block has the same source, and so no watches of its own.
		return ".:{dns} {\nbind 127.0.0.1\n" + bed.Plugin(append(options, kubeconfig, "allocate 243.0.0.0/24", "state "+state)...) + "\n}\n" +
			"other.test:{dns} {\nbind 127.0.0.1\nclusterset other.test {\n" + kubeconfig + "\n}\n}\n"
	}
	observed := strings.Replace(corefile(), "\n", "\npprof "+profiler+"\nprometheus {metrics}\nready {ready}\n", 1)

	bed.Step(t, "measure a server that has just started")
	server := bed.StartCoreDNS(t, observed)
	addr := cluster.AwaitIPs("web", 1)
	server.Await("web", addr)
	// Each block publishes its own snapshot, so one may answer a moment before the other.
	bed.Eventually(t, func() error { return server.Check(dns.TypeA, "web.default.svc.other.test.", addr) })
	awaitWatches := func() {
		bed.Eventually(t, func() error {
			return bed.Equal(
				"watches on imports",
				bed.SumMetric(cluster.Metrics(), "apiserver_longrunning_requests", `resource="serviceimports"`),
				1,
			)
		})
	}
	awaitWatches()
	goroutines, heap := footprint(t, profiler)

	bed.Step(t, "reload a hundred times, through failures and an outage")
	// CoreDNS may drop a packet as it hands its socket over, so the queries go between the reloads.
	for i := range 100 {
		switch i {
		case 40:
			link.Cut()
		case 70:
			link.Mend()
		}
		next, good := corefile(fmt.Sprint("ttl ", i), fmt.Sprint("cluster_id c", i)), true
		switch i % 5 {
		case 1:
			// This reload fails while the Corefile is parsed.
			next, good = corefile("ttl never"), false
		case 2:
			// This reload fails after the plugin has started its new jobs.
			next, good = corefile("locality", fmt.Sprint("quarantine ", i, "m"))+"broken.test:{dns} {\nbind 192.0.2.1\n}\n", false
		case 3:
			next = corefile("locality", fmt.Sprint("quarantine ", i, "m"))
		}
		bed.Must(t, bed.Equal(fmt.Sprint("reload ", i), server.Reload(next), good))
		bed.Must(t, server.Check(dns.TypeA, bed.Domain("web"), addr))
		bed.Must(t, server.Check(dns.TypeA, "pod-7.east."+bed.Domain("db"), "10.1.0.8"))
	}

	bed.Step(t, "the server still works, and nothing has leaked")
	bed.Must(t, bed.Equal("the last reload", server.Reload(observed), true))
	bed.Must(t, bed.Equal("ready", server.Ready(), true))
	cluster.CreateImports(bed.Import("late"))
	server.Await("late", cluster.AwaitIPs("late", 1))
	awaitWatches()
	bed.Eventually(t, func() error {
		now, heapNow := footprint(t, profiler)
		if now > goroutines || heapNow > heap+3<<20 {
			return fmt.Errorf("from %d goroutines and %d bytes to %d and %d", goroutines, heap, now, heapNow)
		}
		t.Logf("from %d goroutines and %d KiB to %d and %d", goroutines, heap>>10, now, heapNow>>10)
		return nil
	})
}

func TestAFailedReloadThatAddedThePluginLeavesNothingRunning(t *testing.T) {
	t.Parallel()
	state := t.TempDir()
	plugin := bed.Plugin("manifests examples", "allocate 243.0.0.0/24", "state "+state)
	server := bed.StartCoreDNS(t, bed.Block())
	bed.Must(t, bed.Equal("reload", server.Reload(bed.Block(plugin)+"broken.test:{dns} {\nbind 192.0.2.1\n}\n"), false))
	_, err := os.Stat(filepath.Join(state, "ledger.jsonl"))
	bed.Must(t, err)
	// A second server could not lock the ledger if the first still held it.
	bed.StartCoreDNS(t, bed.Block(plugin))

	// This reload fails after the ready plugin has taken our handler, and before the plugin has started.
	bed.Must(t, bed.Equal("reload", server.Reload(bed.Block("clusterset {\nmanifests absent\n}")), false))
	awaitReady(t, server)
}

func TestAnswersLastThroughLameduck(t *testing.T) {
	t.Parallel()
	server := bed.StartCoreDNS(
		t,
		bed.Block(
			bed.Plugin("manifests examples", "allocate 243.0.0.0/16"),
			fmt.Sprintf("health 127.0.0.1:%d {\nlameduck 20s\n}", bed.FreePort(t)),
		),
	)
	addr := server.Ask(bed.Question{Type: dns.TypeA, Name: bed.Domain("demo/web")}).Answer[0].(*dns.A).A.String()
	server.Signal(os.Interrupt)
	server.AwaitOutput("lameduck")
	bed.Consistently(t, time.Second, func() error { return server.Check(dns.TypeA, bed.Domain("demo/web"), addr) })
}
