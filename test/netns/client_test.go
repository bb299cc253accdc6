//go:build linux

package netns

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/clusterset/clusterset/test/bed"
	"github.com/clusterset/clusterset/test/node"
)

const (
	failed = "failed"
	// streak is how many connections in a row show where traffic goes. Of two even backends, one is missed once in 2^39.
	streak = 40
)

// serveName answers each connection to the host's port 8080 with a name.
func serveName(t *testing.T, name string, host *node.Host) *bed.Process {
	t.Helper()
	return bed.Start(t, host.Command(bed.Tool(t, "socat"), "TCP-LISTEN:8080,fork,reuseaddr", "SYSTEM:echo "+name))
}

// clientLoop is a pod that resolves a name and connects to it, again and again until the test ends.
type clientLoop struct {
	*bed.Process
	t *testing.T
}

type connection struct {
	began time.Time
	// backend names who answered, or says that the request failed.
	backend string
}

func startClientLoop(t *testing.T, host *node.Host, service string, port int) clientLoop {
	t.Helper()
	const script = `for i in $(seq 20000); do echo "$(date +%%s%%N) $(socat -u TCP4:%s:%d,connect-timeout=0.5 - 2>/dev/null)"; sleep 0.03; done`
	return clientLoop{bed.Start(t, host.Command("sh", "-c", fmt.Sprintf(script, bed.Domain(service), port))), t}
}

func (c clientLoop) since(start time.Time) (connections []connection) {
	for line := range strings.Lines(c.Output()) {
		fields := append(strings.Fields(line), failed)
		nanoseconds, _ := strconv.ParseInt(fields[0], 10, 64)
		began := time.Unix(0, nanoseconds)
		if began.After(start) {
			connections = append(connections, connection{began, fields[1]})
		}
	}
	return connections
}

// awaitOnly waits until a streak of new connections reaches these backends, and no others.
func (c clientLoop) awaitOnly(backends ...string) {
	c.t.Helper()
	start := time.Now()
	bed.Eventually(c.t, func() error {
		connections := c.since(start)
		if len(connections) < streak {
			return fmt.Errorf("only %d connections were tried", len(connections))
		}
		reached := map[string]bool{}
		for _, one := range connections[len(connections)-streak:] {
			reached[one.backend] = true
		}
		return bed.Equal("reached", fmt.Sprint(slices.Sorted(maps.Keys(reached))), fmt.Sprint(backends))
	})
}

// last returns how many connections since a moment had the outcome, and how long after that moment the last of them began.
func (c clientLoop) last(outcome string, start time.Time) (count int, after time.Duration) {
	for _, one := range c.since(start) {
		if one.backend == outcome {
			count++
			after = one.began.Sub(start).Round(100 * time.Millisecond)
		}
	}
	return count, after
}
