//go:build linux

// Package pods follows docs/tutorial.md and docs/install.md on two clusters with real kubelets. It needs root.
package pods

import (
	"testing"

	"github.com/clusterset/clusterset/test/bed"
	"github.com/clusterset/clusterset/test/node"
)

func TestMain(m *testing.M) { node.Main(m) }

// The scenarios share the clusters. Each starts with nothing installed and must end so, and any of them can run alone.
func TestPods(t *testing.T) {
	w := startWorld(t)
	for _, scenario := range []struct {
		name string
		run  func(*testing.T, *world)
	}{
		{"tutorial", testTheTutorial},
		{"clusterset", testClustersAndAHub},
		{"upgrade", testUpgradeUnderTraffic},
		{"plugin", testThePluginAlone},
	} {
		passed := t.Run(scenario.name, func(t *testing.T) {
			scenario.run(t, w)
		})
		if !passed {
			t.Fatal("the later scenarios cannot run on what this one has left")
		}
	}
}

// world is two clusters whose nodes have the working tree's image. East is also the hub, and west has two nodes.
type world struct {
	east, west *cluster
	current    checkout
	pristine   map[*cluster]inventory
}

func (w *world) clusters() []*cluster { return []*cluster{w.east, w.west} }

func startWorld(t *testing.T) *world {
	t.Helper()
	for _, program := range []string{"helm", "traefik", "runc", "nft", "/usr/lib/cni/ptp"} {
		bed.Tool(t, program)
	}
	node.UseBuildah(t)
	buildBusyBoxImage(t)
	buildStockImage(t)

	w := &world{
		east:     startCluster(t, "east", 1),
		west:     startCluster(t, "west", 2),
		current:  checkout{dir: bed.Repo(), bin: t.TempDir()},
		pristine: map[*cluster]inventory{},
	}
	t.Cleanup(func() {
		if t.Failed() {
			w.east.logState(t)
			w.west.logState(t)
		}
	})
	w.west.addMachine(t, 3)
	w.push(t, busyBoxImage)
	w.push(t, stockImage)
	w.east.startNode(t)
	w.west.startNode(t)
	w.operator(t, w.current, w.east).follow(buildBlock)
	for _, c := range w.clusters() {
		c.awaitPods(t)
		c.awaitAnswers(t, getLocal, c.Name)
		w.pristine[c] = c.takeInventory(t)
	}
	return w
}
