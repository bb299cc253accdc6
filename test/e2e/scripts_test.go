package e2e

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/clusterset/clusterset/test/bed"
)

func TestWhatTheCommandsTellAScript(t *testing.T) {
	t.Parallel()
	o := newOperator(t, bed.ClusterOptions{})
	o.CreateNamespace("shop")
	o.CreateImports(
		bed.Import("shop/web", "192.0.2.1"),
		annotated(bed.Headless("db"), "clusterset.local/note", "bell\a delete\x7f next\u0085"),
	)
	unready := bed.Unready("10.1.0.2")
	unready.Hostname = new("pod-1")
	o.PutSlices(bed.Slice("db", "east", 0, bed.Endpoints("10.1.0.1", 0, 1)[0], unready))
	field := func(name string, args ...string) string {
		t.Helper()
		output, _ := o.CLICommand(append(args, "-o", "json")...).Output()
		var document map[string]json.RawMessage
		bed.Must(t, json.Unmarshal(output, &document))
		return string(document[name])
	}

	bed.Step(t, "With no plugin")
	o.ExpectCLI(0, "status", "db .* Unconfirmed", "Replica: none answers")
	o.ExpectCLI(0, "explain db", "10.1.0.1", "Replica: none answers, so this is only what the plugin would say")

	server := o.deploy("allocate.mode=service")
	server.Await("db", "10.1.0.1")
	o.ExpectCLI(0, "explain db", "Replica: pod clusterset/clusterset-1, by port-forward answers the same")
	o.ExpectCLI(0, "status web.shop", "^NAMESPACE .*\nshop +web .* Serving\n\n")
	o.ExpectCLI(1, "status web", `no import or export "web"`)
	stale := bed.StartCoreDNS(t, bed.Block(bed.Plugin("manifests examples")))
	o.ExpectCLI(0, "status db --dns-server "+stale.Addr, "db .* Differs", "differs: for A db.default.* it says NXDOMAIN")
	for name, reason := range map[string]string{
		"pod-1.east.db.default": "endpoint_not_ready",
		"pod-l.east.db.default": "no_such_endpoint",
		"_x._tcp.db.default":    "no_such_port",
		"web":                   "no_import",
	} {
		bed.Must(t, bed.Equal("the reason for "+name, field("reason", "explain", name), `"`+reason+`"`))
	}
	o.ExpectCLI(1, "explain web", "another namespace has that name: try web.shop")

	nowhere := fmt.Sprint("https://127.0.0.1:", bed.FreePort(t))
	for _, command := range []string{"status", "diagnose", "members"} {
		bed.Must(t, bed.Equal("the error of "+command+" is empty", field("error", command, "--server", nowhere) == "", false))
	}
	o.ExpectCLI(1, "version -o xml", "unknown output format")

	bed.Step(t, "gather keeps an object with control characters")
	dir := t.TempDir()
	o.ExpectCLI(0, "gather -f "+filepath.Join(dir, "all.tar.gz"), "^Wrote ")
	bed.Run(t, exec.Command("tar", "-C", dir, "-xzf", filepath.Join(dir, "all.tar.gz")))
	replay := bed.StartCoreDNS(t, bed.Block(bed.Plugin("manifests "+filepath.Join(dir, "clusterset-gather", "manifests"))))
	replay.Await("db", "10.1.0.1")
}
