//go:build linux

package pods

import (
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/test/bed"
)

// streak is how many requests in a row show where traffic goes. Of two even backends, one is missed once in 2^39.
const streak = 40

// request is a shell command for the client pod. When it succeeds it prints one word, which says who answered.
type request string

// get asks a web server in the namespace shop for its cluster's name. Each time, it looks the service up and connects anew.
func get(service string) request {
	return request("wget -q -O - http://" + service + ".shop.svc.clusterset.local/")
}

// getLocal asks the cluster's own web server, by a name that the plugin has no part in.
const getLocal request = "wget -q -O - http://web/"

// getEachPod asks every address of the headless service, where wget would take the nearest. Its answer is like "east+west".
const getEachPod request = `for pod in $(nslookup -type=a headless.shop.svc.clusterset.local | awk '/^Address: / {print $2}'); do
  wget -q -O - "http://$pod:8080/"
done | sort | xargs | tr ' ' + | grep .`

// namesOf asks for the PTR records of a pod's address, and is answered by the Services that they name, like "headless+web".
func namesOf(pod string) request {
	return request(`nslookup "` + pod + `" | sed -n 's/.*name = [^.]*[.]\(.*\)[.]shop[.]svc[.].*/\1/p' | sort | xargs | tr ' ' + | grep .`)
}

// lookUpOwnPod is namesOf for the cluster's own web server.
var lookUpOwnPod = namesOf(`$(nslookup -type=a headless.shop.svc.cluster.local | awk '/^Address: / {print $2}')`)

// lookUpZone asks for a record that the plugin always has, and is answered by "plugin".
const lookUpZone request = `reply=$(nslookup -type=txt dns-version.clusterset.local) && echo "$reply" | grep -q 'text =' && echo plugin`

// loop repeats the request $0 until the file $1 exists, and prints a line for each. The count bounds it if nobody stops it.
const loop = `for i in $(seq 10000); do
  [ -e "$1" ] && exit
  if answer=$(timeout 20 sh -c "$0" 2>&1); then echo "$answer"; else echo failed at $(date +%T): $answer; fi
  sleep 0.05
done
exit 1`

// traffic is a cluster's client pod making one request again and again.
type traffic struct {
	t        *testing.T
	from     *cluster
	request  request
	client   *bed.Process
	stopFile string
}

// quiet keeps a client's thousands of lines out of a failed test's log.
type quiet struct{ *testing.T }

func (quiet) Logf(string, ...any) {}

func (c *cluster) startTraffic(t *testing.T, r request) *traffic {
	t.Helper()
	stopFile := "/stop-" + rand.Text()
	command := c.kubectlCommand(t, "-n", "shop", "exec", "deployment/client", "--", "sh", "-c", loop, string(r), stopFile)
	return &traffic{t: t, from: c, request: r, client: bed.Start(quiet{t}, command), stopFile: stopFile}
}

func (tr *traffic) String() string { return fmt.Sprintf("from %s, %.80q", tr.from.Name, tr.request) }

// results has, for each request that has ended, who answered it or how it failed.
func (tr *traffic) results() []string {
	lines := strings.Split(tr.client.Output(), "\n")
	return lines[:len(lines)-1]
}

// awaitOnly waits until a streak of new requests is answered by all of these, and by nobody else.
func (tr *traffic) awaitOnly(want ...string) {
	tr.t.Helper()
	seen := len(tr.results())
	eventually(tr.t, func() error {
		if tr.client.Exited() {
			tr.t.Fatalf("%s: the client has exited, after %v", tr, tr.counts())
		}
		results := tr.results()[seen:]
		if len(results) < streak {
			return fmt.Errorf("%s: only %d requests have ended: %q", tr, len(results), results)
		}
		got := slices.Compact(slices.Sorted(slices.Values(results[len(results)-streak:])))
		return bed.Equal(tr.String(), fmt.Sprint(got), fmt.Sprint(want))
	})
}

// stop lets the last request end.
func (tr *traffic) stop() {
	tr.t.Helper()
	tr.from.kubectl(tr.t, "-n", "shop", "exec", "deployment/client", "--", "touch", tr.stopFile)
	bed.Must(tr.t, bed.Equal(tr.String()+": the client's exit code", tr.client.Wait(), 0))
}

// counts says how often each result has come.
func (tr *traffic) counts() map[string]int {
	counts := map[string]int{}
	for _, result := range tr.results() {
		counts[result]++
	}
	return counts
}

// stopWithNoLoss waits for one more streak, and fails the test unless these answered every request since the start.
func (tr *traffic) stopWithNoLoss(want ...string) {
	tr.t.Helper()
	tr.awaitOnly(want...)
	tr.stopWithNoFailure(want...)
}

// stopWithNoFailure fails the test unless these answered every request since the start.
func (tr *traffic) stopWithNoFailure(want ...string) {
	tr.t.Helper()
	tr.stop()
	counts := tr.counts()
	tr.t.Logf("%s: %v", tr, counts)
	if !slices.Equal(slices.Sorted(maps.Keys(counts)), want) {
		tr.t.Errorf("%s: want every request answered by %v, got %v", tr, want, counts)
	}
}

// awaitAnswers waits until the client pod's requests are answered by all of these, and by nobody else.
func (c *cluster) awaitAnswers(t *testing.T, r request, want ...string) {
	t.Helper()
	tr := c.startTraffic(t, r)
	tr.awaitOnly(want...)
	tr.stop()
}

// expectAnswers is awaitAnswers for requests that must succeed from the first.
func (c *cluster) expectAnswers(t *testing.T, r request, want ...string) {
	t.Helper()
	c.startTraffic(t, r).stopWithNoLoss(want...)
}
