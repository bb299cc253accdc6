//go:build linux

package pods

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/test/bed"
)

// testOwnName fails east's own Service web over, for clients that know nothing of the clusterset. It needs both members to export web
// and headless.
func (w *world) testOwnName(t *testing.T) {
	t.Helper()
	east := w.operator(t, w.current, w.east)
	traefik, err := filepath.EvalSymlinks(bed.Tool(t, "traefik"))
	bed.Must(t, err)
	w.east.apply(t, strings.Replace(w.east.render(t, "testdata/ingress.yaml"), "TRAEFIK", traefik, 1))
	const direct, throughIngress = "http://web/", "http://traefik.ingress.svc.cluster.local./"
	w.east.awaitAnswers(t, timed(throughIngress), "east")

	bed.Step(t, "East's pods are scaled to zero, behind a Service that falls back to other clusters")
	east.run("kubectl -n shop annotate service web clusterset.local/extend=fallback")
	east.await("kubectl clusterset status -n shop | grep -E 'web +fallback +east:1 +Extended'")
	w.east.kubectl(t, "-n", "shop", "create", "rolebinding", "viewer", "--clusterrole=view", "--user=viewer")
	east.await("kubectl clusterset status -n shop --as viewer | grep -E 'web +fallback +east:1 +Extended'")
	clients := []*traffic{w.east.startTraffic(t, timed(direct)), w.east.startTraffic(t, timed(throughIngress))}
	for _, client := range clients {
		client.awaitOnly("east")
	}
	began := uptime(t)
	east.run("kubectl -n shop scale deployment web --replicas=0")
	for i, client := range clients {
		client.awaitOnly("west")
		client.stop()
		// The time is only logged, as the machine may be busy.
		t.Logf("the last failed request to %s began %.1f s after that", []string{direct, throughIngress}[i], max(0, lastFailure(client)-began))
	}
	expectOutput(t, east.run("kubectl clusterset explain web.shop.svc.cluster.local"), "east:0,west:1", `west .* 100% +chosen`)

	bed.Step(t, "They come back, and no request fails")
	clients = []*traffic{w.east.startTraffic(t, "wget -q -O - "+direct), w.east.startTraffic(t, "wget -q -O - "+throughIngress)}
	for _, client := range clients {
		client.awaitOnly("west")
	}
	east.run("kubectl -n shop scale deployment web --replicas=1")
	for _, client := range clients {
		client.awaitOnly("east")
		client.stopWithNoFailure(bothClusters...)
	}

	bed.Step(t, "A headless Service's own name gives every cluster's pods, and its own pod keeps its names")
	east.run("kubectl -n shop annotate service headless clusterset.local/extend=always")
	w.east.awaitAnswers(t, request(strings.ReplaceAll(string(getEachPod), "clusterset.local", "cluster.local")), "east+west")
	w.east.expectAnswers(t, namesOf(w.east.podAddrs(t, "shop", "app=web")[0]), "db+headless+only-east+web")
	east.run("kubectl clusterset diagnose")

	east.run("kubectl -n shop annotate service headless web clusterset.local/extend-")
	east.await("! kubectl -n shop get endpointslices | grep clusterset-extend")
	east.run("kubectl delete -n shop --wait=false namespace/ingress clusterrolebinding/traefik ingress/web rolebinding/viewer")
}
