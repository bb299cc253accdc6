//go:build linux

package pods

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/test/bed"
)

// block is one of the sh blocks in docs/install.md: the first below its heading has the index 0.
type block struct {
	heading string
	index   int
}

var (
	joinBlock       = block{"Clusters and a hub", 0}
	exportBlock     = block{"Clusters and a hub", 1}
	teamsBlock      = block{"Application teams", 0}
	buildBlock      = block{"Build", 0}
	deploymentBlock = block{"As a Deployment of its own", 0}
	inCoreDNSBlock  = block{"Inside the cluster's own CoreDNS", 0}
	// test/packaging follows this block.
	ownBuildBlock  = block{"Your own CoreDNS build", 0}
	shortcutBlock  = block{"Lookups in one round trip", 0}
	upgradeBlock   = block{"Upgrade", 0}
	uninstallBlock = block{"Uninstall", 0}
	leaveBlock     = block{"Uninstall", 1}
)

var headingOrBlock = regexp.MustCompile("(?ms)^## ([^\n]+)$|^```sh\n(.*?)\n```$")

// readGuide returns the commands of each block in a checkout's docs/install.md.
func readGuide(t *testing.T, checkout string) map[block][]string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(checkout, "docs", "install.md"))
	bed.Must(t, err)
	guide := map[block][]string{}
	var next block
	for _, match := range headingOrBlock.FindAllStringSubmatch(string(text), -1) {
		heading, lines := match[1], match[2]
		if heading != "" {
			next = block{heading: heading}
			continue
		}
		guide[next] = strings.Split(strings.ReplaceAll(lines, "\\\n", ""), "\n")
		next.index++
	}
	return guide
}

func TestTheGuideHasNoBlockThatNoTestFollows(t *testing.T) {
	followed := []block{
		joinBlock, exportBlock, teamsBlock, buildBlock, deploymentBlock, inCoreDNSBlock, ownBuildBlock,
		shortcutBlock, upgradeBlock, uninstallBlock, leaveBlock,
	}
	for found := range readGuide(t, bed.Repo()) {
		if !slices.Contains(followed, found) {
			t.Errorf("no test follows block %d below %q", found.index, found.heading)
		}
	}
}
