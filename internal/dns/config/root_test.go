package config

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestRelativePathsStartFromRoot(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, dir := range []string{"both", "only-here", "root/both"} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	c := &Config{Manifests: []string{"both", "only-here", "nowhere", "/whole"}, StateDir: "state"}
	c.Hub.Kubeconfig = "hub"
	if err := c.Resolve("root"); err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprintf("%v %q %q", c.Manifests, c.Cluster.Kubeconfig, c.Hub.Kubeconfig)
	if got != `[root/both only-here root/nowhere /whole] "" "root/hub"` || !strings.HasSuffix(c.StateDir, "/root/state") {
		t.Errorf("got %s and the state in %s", got, c.StateDir)
	}
	if len(c.Warnings("")) != 1 || !strings.Contains(c.Warnings("")[0], `"only-here" is in the working directory`) {
		t.Errorf("got the warnings %q", c.Warnings(""))
	}
}
